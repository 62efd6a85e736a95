#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

/// Slurm, through its commands.
namespace windlass::launch::slurm {

struct Job {
  std::string state;  // PENDING, RUNNING, COMPLETING, CANCELLED, ...
  std::string reason;
  std::filesystem::path script;

  bool is_waiting() const { return state == "PENDING" || state.starts_with("REQUEUE"); }
  bool has_ended() const;
};

/// Returns the job's id. What sbatch refuses is an InputError with its words.
std::string submit(const std::filesystem::path& script);

/// Nothing once Slurm has forgotten the job, some minutes after its end.
std::optional<Job> find(const std::string& id);

/// Runs scancel or scontrol, and throws their complaint if they fail.
void order(const std::vector<std::string>& command);

/// The PMI plugins that can start an MPI library, the best first.
std::vector<std::string> plugins_for(const std::string& mpi_library);

/// The site's default if that is among `usable`, or else the first of them that the site has. Empty if it has none.
std::string choose_plugin(const std::vector<std::string>& usable);

}  // namespace windlass::launch::slurm
