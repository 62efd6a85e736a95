#pragma once

#include <atomic>
#include <cstdint>

#include "cluster/watchdog.hpp"

namespace windlass {

/// What one rank sleeps on, and any rank of its host can ring. All zeros is a valid one, in shared memory too.
class alignas(64) Doorbell {
 public:
  std::uint32_t rings() const { return rings_; }
  void ring();

  /// Returns after `limit`, or as soon as there have been more rings than `heard`.
  void sleep(std::uint32_t heard, Seconds limit);

 private:
  std::atomic<std::uint32_t> rings_ = 0;
  std::atomic<bool> asleep_ = false;
};

/// Tells a poll of MPI that moved data from one that found none. MPI does not say, but moving data takes CPU time.
class TrafficSensor {
 public:
  void before_poll();
  bool poll_moved_data();

 private:
  Seconds started_{};
  Seconds cheapest_poll_{1};
};

}  // namespace windlass
