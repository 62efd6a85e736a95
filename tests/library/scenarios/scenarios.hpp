#pragma once

// Programs as users write them: they see only include/windlass, and check themselves on every rank.

#include <stdexcept>
#include <string>

#include "windlass/training.hpp"

namespace scenarios {

inline void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("check failed: " + what);
}

/// Collective over the world. Runs a job that must succeed on its first `ranks` ranks.
void run_on_first(int ranks, int servers, const std::function<void(windlass::Job&)>& program);

/// Each needs four ranks and a running MPI. `folder` is for scratch.
void check_as_guest(const std::string& folder);
void check_training(const std::string& folder);
void check_resuming(const std::string& folder);
void check_modes(const std::string& folder);

/// Goes wrong in the way named.
void commit_fault(windlass::Job& job, const std::string& fault, const std::string& folder);

}  // namespace scenarios
