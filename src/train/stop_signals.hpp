#pragma once

#include <csignal>
#include <utility>
#include <vector>

#include "cluster/cluster.hpp"

namespace windlass {

/// While it lives, the signals that it catches only raise a flag, which `Cluster::stop_requested` shows on this rank
/// and on the first worker. It then puts the earlier handlers back. In a caller's program, it leaves alone the signals
/// that the program handles or ignores. A second INT ends the process, for a user who will not wait.
class StopSignals {
 public:
  /// After the roles are assigned.
  explicit StopSignals(Cluster& cluster);
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  void catch_signal(int signal);

 private:
  Cluster& cluster_;
  std::vector<std::pair<int, struct sigaction>> earlier_;
};

/// For a program of our own, before MPI starts: a scheduler's early USR1 is kept for the run, and does not kill it.
void hold_early_stop_signal();

}  // namespace windlass
