#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace windlass::launch {

/// What each rank of a role gets.
struct Resources {
  int cores = 1;
  std::int64_t memory_mib = 0;  // 0 for the site's default
  int gpus = 0;
  std::string partition;

  bool operator==(const Resources&) const = default;
};

enum class Launcher : std::uint8_t { srun, mpirun };

/// What the supervisor must know of a job.
struct JobShape {
  int workers = 1;
  int servers = 0;
  int max_restarts = 3;  // in a row, without progress
  std::string out;       // the run's folder, if it has one

  int ranks() const { return workers + servers; }
};

/// A job, as the user asked for it.
struct Request {
  JobShape shape;
  std::string name = "windlass";
  std::string account;
  std::optional<std::int64_t> minutes;
  std::optional<int> stop_margin;  // seconds before the time limit
  std::optional<int> nodes;
  Resources worker;
  Resources server;
  std::optional<Launcher> launcher;
  std::string pmi;
  std::vector<std::string> environment;  // NAME=VALUE
  std::vector<std::string> staged;
  std::vector<std::string> sbatch_options;
  std::vector<std::string> command;
  bool adds_out = false;  // the command needs an --out, so that a restart continues its run
  bool local = false;

  /// Whether the roles need two components of a heterogeneous job.
  bool has_unlike_roles() const { return !local && shape.servers > 0 && server != worker; }
};

/// Refuses what could not run, or could not be written into a script as text.
void check(const Request& request);

/// Slurm's forms (90, 1:30:00, 2-12), and 90m, 2h or 3d; rounded up. Nothing if it is none of these, or zero.
std::optional<std::int64_t> parse_minutes(const std::string& text);

/// 512M, 4G, 1.5GB or 1T; a plain number is MiB, as in Slurm.
std::optional<std::int64_t> parse_mebibytes(const std::string& text);

/// Whether a NAME=VALUE looks as if it held a credential, and must stay out of scripts.
bool is_secret(const std::string& assignment);

}  // namespace windlass::launch
