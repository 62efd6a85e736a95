#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/gradient_sink.hpp"
#include "cluster/cluster.hpp"
#include "ps/table_settings.hpp"

namespace windlass {

enum class SyncMode : std::uint8_t { allreduce, bsp };

std::string to_string(SyncMode mode);

/// The mode asked for, or the default for this many servers. Refuses `allreduce` with servers and `bsp` without.
SyncMode choose_sync_mode(std::optional<SyncMode> asked, int servers);

using ExchangeSettings = TableSettings;

/// "Gradients ready, give me weights." Step t, from 0, sums the workers' gradients and updates the weights at
/// `learning_rate(schedule, t)` (optim/schedule.hpp).
///
///     worker:  for each step { forward; backward, calling gradients_finished; finish_step(); }  finish();
///     server:  finish();
///
/// Between steps, wrap long work in Cluster::patiently. The exchange must not outlive the cluster.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// Page-aligned, at one address for good. Complete and current on every worker, except from a step's first
  /// `gradients_finished` until `finish_step` returns. A host's ranks share one copy: never write to it.
  virtual std::span<float> weights() = 0;

  /// This worker's own; page-aligned, zero at first, and never written by the exchange. Empty on a server.
  virtual std::span<float> gradients() = 0;

  /// Optional, and never waits for a peer. The gradients from `from` on are final, and the weights there may change.
  /// With micro-batches, call it during the last one only.
  virtual void gradients_finished(std::int64_t from) = 0;

  /// Null unless this exchange can use a step's gradients piece by piece, without the arena. Not for micro-batches.
  virtual GradientSink* sink() { return nullptr; }

  /// All gradients are final. Returns once the weights are updated and the gradients may be overwritten.
  virtual void finish_step() = 0;

  /// Collective over all ranks, after any number of steps. A server serves inside this call until the workers make it.
  /// The weights stay readable.
  virtual void finish() = 0;

  /// This rank's time inside the exchange so far: "update", "push", "pull" and "waiting".
  virtual std::map<std::string, double> seconds() const = 0;
};

/// Collective over all ranks, after Cluster::assign_roles. The servers own the shards (bsp); without any, the workers
/// do (allreduce). Worker 0's `settings` count, so servers need not know the model, and `initialize` runs on worker 0
/// alone, to fill the zeroed weights. Updates use the calling thread's OpenMP thread count.
std::unique_ptr<Exchange> make_exchange(Cluster& cluster, ExchangeSettings settings,
                                        const std::function<void(std::span<float> weights)>& initialize);

}  // namespace windlass
