#include <chrono>
#include <cmath>
#include <thread>

#include "tables/scenarios/scenarios.hpp"

namespace windlass::scenarios {
namespace {

constexpr int kClocks = 12;

/// Each worker counts its clocks in its own row. Worker 0 lags.
void check_bound(Job& job, int staleness) {
  auto counts = Table<float>::dense(job, job.workers(), {.staleness = staleness});
  for (int clock = 0; clock < kClocks; ++clock) {
    if (job.is_first_worker()) std::this_thread::sleep_for(std::chrono::milliseconds(3));
    const auto seen = counts.pull();
    require(seen[job.index()] == static_cast<float>(clock), "a worker reads its own changes");
    for (const float count : seen) {
      require(std::abs(count - static_cast<float>(clock) - 0.5F) < static_cast<float>(staleness + 1), "the bound");
    }
    counts.increment_async(std::vector<Key>{static_cast<Key>(job.index())}, std::vector{1.0F});
    advance_clock(job);
  }
  synchronize_tables(job);
}

/// The others take `lead` clocks while worker 0 takes none. If they had to wait for it, the job would time out.
void check_freedom(Job& job, int staleness, int lead) {
  auto counts = Table<double>::sparse(job, {.staleness = staleness});
  if (job.is_first_worker()) job.barrier();
  for (int clock = 0; clock < lead; ++clock) {
    advance_clock(job);
    counts.increment_row(7, std::vector{1.0});
  }
  if (!job.is_first_worker()) job.barrier();
  synchronize_tables(job);
  require(counts.pull_row(7)[0] == lead * job.workers(), "no increment is lost");
}

/// In floats, 2^24 + 1 is 2^24. So the sum tells whether worker 0 came first, though it is the last to send.
void check_order(Job& job) {
  auto sum = Table<float>::sparse(job, {.repeatable = true});
  if (job.is_first_worker()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  sum.increment_row(1, std::vector{job.is_first_worker() ? 0x1p24F : 1.0F});
  require(sum.pull_row(1)[0] == 0, "changes wait for the clock");
  advance_clock(job);
  require(sum.pull_row(1)[0] == 0x1p24F, "changes are applied worker by worker");
  sum.increment_row(1, std::vector{1.0F});  // still held when the table is dropped
}

}  // namespace

void check_clocks(Job& job) {
  check_bound(job, 0);
  check_bound(job, 2);
  check_freedom(job, 3, 3);
  check_freedom(job, kAsynchronous, 40);
  check_order(job);
  synchronize_tables(job);
}

}  // namespace windlass::scenarios
