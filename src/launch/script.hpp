#pragma once

#include <filesystem>
#include <string>
#include <string_view>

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

/// The batch script of a checked request, or for a local one the same without Slurm.
std::string job_script(const Request& request, const Site& site);

/// What starts each rank, with its log. It leaves the rank's exit status in the job's folder.
std::string_view rank_script();

/// Text that bash reads back as that one word.
std::string shell_word(std::string_view text);

}  // namespace windlass::launch
