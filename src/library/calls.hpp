#pragma once

// What the public calls have in common.

#include <string_view>

#include "base/fail.hpp"
#include "cluster/failure.hpp"
#include "windlass/job.hpp"

namespace windlass {

inline void require_worker(const Job& job, std::string_view call) {
  if (!job.is_worker()) refuse("{} is for workers only: test Job::is_worker first", call);
}

/// Runs a user's function. What that throws gets `place()` before its message, and keeps its exit status.
template <typename Work, typename Place>
void run_users(const Work& work, const Place& place) {
  auto failure = failure_of(std::cref(work));
  if (!failure) return;
  failure->message = fmt::format("{}: {}", place(), failure->message);
  failure->raise();
}

}  // namespace windlass
