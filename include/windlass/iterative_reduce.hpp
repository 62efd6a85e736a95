#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "windlass/detail/bytes.hpp"
#include "windlass/job.hpp"

namespace windlass {

/// Collective over the workers. Runs rounds until `done(result, previous result)`, or at most `rounds` of them, and
/// returns the last result to every worker. In a round:
///
///  1. every worker calls `compute(result)`, on its own part of the data, and returns an update;
///  2. the first worker calls `combine(the updates as a vector in the workers' order, result)` for the next result;
///  3. every worker receives that.
///
/// Results and updates are plain data without pointers, or vectors or strings of it, of any length. All workers start
/// from the first worker's `result`, and only it calls `done`.
template <typename Result, typename Compute, typename Combine, typename Done>
Result iterative_reduce(const Job& job, Result result, std::int64_t rounds, Compute compute, Combine combine,
                        Done done) {
  using Update = std::decay_t<decltype(compute(std::as_const(result)))>;
  detail::share_first_workers(job, result);
  for (bool over = rounds <= 0; !over; detail::share_first_workers(job, over)) {
    const std::vector<Update> updates = detail::gather_on_first_worker(job, compute(std::as_const(result)));
    if (job.is_first_worker()) {
      const Result previous = std::exchange(result, combine(updates, std::as_const(result)));
      over = done(std::as_const(result), previous) || --rounds == 0;
    }
    detail::share_first_workers(job, result);
  }
  return result;
}

/// The same for exactly `rounds`.
template <typename Result, typename Compute, typename Combine>
Result iterative_reduce(const Job& job, Result result, std::int64_t rounds, Compute compute, Combine combine) {
  const auto never = [](const Result&, const Result&) { return false; };
  return iterative_reduce(job, std::move(result), rounds, std::move(compute), std::move(combine), never);
}

}  // namespace windlass
