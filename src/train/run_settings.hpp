#pragma once

#include <cstdint>
#include <vector>

#include "base/range.hpp"
#include "formats/solver.hpp"
#include "train/options.hpp"

namespace windlass {

inline constexpr std::uint64_t kDefaultSeed = 1;

/// All that the training loop needs to know of a run. It is the same on every worker.
struct RunSettings {
  std::int64_t steps = 0;
  std::int64_t global_batch = 1;
  std::int64_t asked_batch = 1;             // for each worker, by the options or the net, times iter_size
  std::optional<std::int64_t> micro_batch;  // the most that a worker may compute at once
  std::int64_t largest_micro_batch = 1;     // the limit that later jobs of the run inherit
  std::int64_t stream_shift =
      0;  // step t takes the schedule's step t + this, which is 0 unless the global batch changed
  std::int64_t epoch_samples = 1;
  std::uint64_t seed = kDefaultSeed;
  Sharding sharding = Sharding::shuffle;
  OptimizerSettings optimizer;
  SyncRule sync;

  Interval record_every;
  std::int64_t averaged_steps = 1;  // a recorded loss is the mean over this many steps
  Interval validate_every;
  bool validate_first = false;
  Interval snapshot_every;
  Interval checkpoint_every;
  bool snapshot_at_end = false;

  double epochs_after(std::int64_t steps_done) const;

  /// Whether the interval ends with the step that makes `steps_done`.
  bool due(Interval interval, std::int64_t steps_done) const;

  /// Whether a periodic validation follows that step, or comes before the first.
  bool validates_after(std::int64_t steps_done) const {
    return steps_done == 0 ? validate_first : due(validate_every, steps_done);
  }

  /// The first number of steps after `steps_done` at which the interval is due, or else the run's end.
  std::int64_t next(Interval interval, std::int64_t steps_done) const;

  /// Covers what would make workers disagree on their samples or their collectives.
  std::uint64_t fingerprint() const;
};

/// The solver file, if there is one, with the net that the options name.
Solver choose_solver(const NetOptions& options);

/// The solver's settings, or the update rule's usual ones, under the flags. Refuses a momentum that the rule lacks.
OptimizerSettings choose_optimizer(const TrainOptions& options, const Solver& solver);

std::uint64_t choose_seed(const TrainOptions& options, const Solver& solver);

struct RunSizes {
  std::int64_t net_batch = 1;
  std::int64_t samples = 1;
  int workers = 1;
  bool validates = true;
};

/// A resumed run keeps its global batch unless the options ask for another batch than they did.
RunSettings choose_run_settings(const TrainOptions& options, const Solver& solver, const RunSizes& sizes);

/// Cuts a worker's share of a step into the fewest near-equal micro-batches that number at least `iter_size` and hold
/// at most `limit` samples each. None is empty.
std::vector<Range> cut_into_micro_batches(std::int64_t share, std::int64_t iter_size,
                                          std::optional<std::int64_t> limit);

}  // namespace windlass
