#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "base/gradient_sink.hpp"
#include "base/saved_state.hpp"
#include "cluster/cluster.hpp"
#include "ps/phase_timer.hpp"
#include "ps/statistics.hpp"
#include "ps/table_settings.hpp"
#include "sync/sync_rule.hpp"

namespace windlass {

class FactorTable;

using ExchangeSettings = TableSettings;

/// "Gradients ready, give me weights." Under an exact rule step t, from 0, sums the workers' gradients and updates the
/// weights at `learning_rate(schedule, t)` (optim/schedule.hpp). docs/sync.md has the other rules.
///
///     worker:  for each stop (a validation, a checkpoint, the end) {
///                rest_at(stop);
///                while (steps_done() < stop) { forward; backward, calling gradients_finished; finish_step(); }
///                for a checkpoint: halt(); save();
///              }
///              finish();
///     server:  for each checkpoint { halt(); save(); }
///              finish();
///
/// At a stop the workers are at rest: they have the same weights, which hold all work so far, and may use collectives.
/// Between stops they may do so only if the rule is `lockstep()`; otherwise each takes its own number of steps.
///
/// Between steps, wrap long work in Cluster::patiently. The exchange must not outlive the cluster.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// Page-aligned, at one address for good. Complete on every worker, except from a step's first `gradients_finished`
  /// until `finish_step` returns. A host's ranks may share one copy: never write to it.
  virtual std::span<float> weights() = 0;

  /// This worker's own; page-aligned, zero at first, and never written by the exchange. Empty on a server.
  virtual std::span<float> gradients() = 0;

  /// Optional, and never waits for a peer. The gradients from `from` on are final, and the weights there may change.
  /// With micro-batches, call it during the last one only.
  virtual void gradients_finished(std::int64_t from) = 0;

  /// Null unless this exchange can use a step's gradients piece by piece, without the arena. Not for micro-batches.
  virtual GradientSink* sink() { return nullptr; }

  /// Null unless `wire.factored` names matrices. A matrix's factors count as its gradient: `gradients_finished`
  /// says that they are complete.
  virtual FactorTable* factors() { return nullptr; }

  /// All gradients are final. Returns once the weights are updated and the gradients may be overwritten.
  void finish_step() { steps_done_ = end_step(); }

  /// Names the next stop, beyond `steps_done`. All workers name the same, at the start or at rest. A stop makes fast
  /// workers wait for slow ones and cuts a run of local steps short, so name only those that are needed.
  /// In lockstep they are also at rest after every push, and after any step they may all name an earlier stop.
  virtual void rest_at(std::int64_t /*step*/) {}

  /// Optional, for rules without lockstep. Once any worker has called `rest_early`, all come to rest at the first step
  /// that they can, and `is_resting` says when. An exchange that cannot do this is given a stop every few seconds.
  virtual bool can_rest_early() const { return false; }
  virtual void rest_early() {}
  virtual bool is_resting() const { return false; }

  /// The job's progress as this worker knows it, in global batches. It never falls and never passes the stop. Unless
  /// the rule is `lockstep()`, a step may leave it as it is or raise it by several.
  /// At an early rest it may fall, since it is an estimate between pushes.
  std::int64_t steps_done() const { return steps_done_; }

  /// Leaves out those from before `restore`.
  std::int64_t steps_in_this_job() const { return steps_done_ - first_step_; }

  /// Collective over all ranks, at rest. A server serves inside this call until the workers make it, and has then
  /// applied all pushes. All ranks next meet in a collective of the caller's, and then go on or finish.
  virtual void halt() = 0;

  /// On every rank, after `halt`, without collectives: the weights and the optimizer's state that this rank owns.
  /// It changes nothing, so that the run's result does not depend on when it is saved.
  virtual void save(StateWriter& state) = 0;

  /// Collective over all ranks, before the first step. Takes the state in place of the initial weights, whatever
  /// layout and rule saved it, and goes on from its step.
  void restore(const SavedState& state) {
    first_step_ = steps_done_ = state.step();
    read_state(state);
  }

  /// Collective over all ranks, at rest. A server serves inside this call until the workers make it.
  /// The weights stay readable.
  virtual void finish() = 0;

  /// This rank's time inside the exchange so far: "update", "local_update", "push", "pull" and "waiting".
  virtual std::map<std::string, double> seconds() const = 0;

  /// Reports each span of that time from now on.
  virtual void observe(const PhaseTimer::Observer& /*observer*/) {}

  /// This rank's. By default, each step was one push that missed nothing.
  virtual ExchangeStatistics statistics() const {
    const auto steps = steps_in_this_job();
    return {.pushes_applied = steps, .batches_applied = steps, .staleness = {steps}};
  }

 private:
  /// Does the work of `finish_step`, and returns the new `steps_done`.
  virtual std::int64_t end_step() = 0;

  /// Does the work of `restore`.
  virtual void read_state(const SavedState& state) = 0;

  std::int64_t first_step_ = 0;
  std::int64_t steps_done_ = 0;
};

/// Collective over all ranks, after Cluster::assign_roles. The servers own the shards; without any, the workers do.
/// Worker 0's `settings` and `rule` count, so servers need not know the model, and `initialize` runs on worker 0
/// alone, to fill the zeroed weights. Updates use the calling thread's OpenMP thread count.
std::unique_ptr<Exchange> make_exchange(Cluster& cluster, ExchangeSettings settings,
                                        const std::function<void(std::span<float> weights)>& initialize,
                                        SyncRule rule = {});

}  // namespace windlass
