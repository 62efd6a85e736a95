#pragma once

#include <functional>
#include <optional>

#include "cluster/cluster.hpp"
#include "ps/sequencer.hpp"

namespace windlass {

/// The first server's Sequencer, for workers that carry their pushes to the shards themselves. In rounds, it tells a
/// worker when to, so that a push counts on every shard or on none. Without rounds, a worker pushes and then reports.
class Pacer {
 public:
  Pacer(const Cluster& cluster, const Pacing& pacing);

  void restart_at(std::int64_t step);

  /// On a worker. `deliver` gets the order to add or apply the push, unless that is discarded or there are no rounds,
  /// and returns once the shards have done so.
  Answer report(const Push& push, const std::function<void(const Order&)>& deliver) const;

  /// On every rank, at rest. The first server paces the workers until all have made this call.
  void run_until_halt();

 private:
  const Cluster& cluster_;
  Pacing pacing_;
  int servers_;
  std::optional<Sequencer> sequencer_;  // on the first server
};

}  // namespace windlass
