#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "cluster/cluster.hpp"
#include "cluster/shared_memory.hpp"

namespace windlass {

/// Counters that a host's ranks share, of events that each happen a fixed number of times in a step.
class HostCounters {
 public:
  /// Collective over the host.
  HostCounters(Cluster& cluster, std::size_t count, std::int64_t per_step)
      : cluster_(cluster),
        counters_(view_as<Counter>(share_block(cluster.host(), count * sizeof(Counter)))),
        per_step_(per_step) {}

  /// The step's last event wakes the host's ranks.
  void add(std::size_t index, std::int64_t step) {
    if (++counters_[index].value == (step + 1) * per_step_) cluster_.wake_host();
  }

  bool complete(std::size_t index, std::int64_t step) const { return counters_[index].value >= (step + 1) * per_step_; }

 private:
  struct alignas(64) Counter {
    std::atomic<std::int64_t> value;
  };

  Cluster& cluster_;
  std::span<Counter> counters_;
  std::int64_t per_step_;
};

}  // namespace windlass
