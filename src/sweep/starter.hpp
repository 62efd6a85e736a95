#pragma once

#include <filesystem>
#include <stdexcept>

#include "launch/process.hpp"
#include "sweep/plan.hpp"

namespace windlass::sweep {

/// The sweep was told to stop, and has ended what it was running.
struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("interrupted") {}
};

/// The Slurm job that has room for a point, and no more.
launch::Request request_for(const SweepOptions& options, const SweepPoint& point);

/// Starts Windlass and its peers alike: pinned to this machine's cores, in a Slurm allocation, or by the user's
/// launcher.
class Starter {
 public:
  /// Make it before any thread, since it holds signals back.
  explicit Starter(const SweepOptions& options) : options_(options) {}

  struct Ending {
    int status = 0;
    double seconds = 0;
    bool timed_out = false;
  };

  /// Runs `command` on each rank of the point, with all output in `log`.
  Ending run(const SweepPoint& point, const Words& command, const std::filesystem::path& log) const;

  void pause(std::chrono::milliseconds time) const;

 private:
  Words launcher_for(const SweepPoint& point) const;

  const SweepOptions& options_;
  launch::Signals signals_{SIGINT, SIGTERM, SIGCHLD};
};

}  // namespace windlass::sweep
