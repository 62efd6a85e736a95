#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launch/request.hpp"

namespace windlass::launch {

/// Where a script will run, and with what.
struct Site {
  std::filesystem::path directory;  // the working folder
  std::filesystem::path job;        // the job's folder, relative to that; its name needs no quoting
  std::filesystem::path windlass;
  Launcher launcher = Launcher::srun;
  std::string pmi;
  bool open_mpi = false;
};

/// All but the job's folder. Unless it is a dry run, refuses a request that this machine's programs cannot start.
Site choose_site(const Request& request, bool dry_run);

/// What goes before a command to run it on the request's ranks. No word needs quoting.
std::vector<std::string> launcher_command(const Request& request, const Site& site);

/// The part of that which gives srun the tasks.
std::vector<std::string> task_options(const Request& request);

}  // namespace windlass::launch
