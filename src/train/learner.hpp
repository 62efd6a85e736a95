#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "base/saved_state.hpp"
#include "train/scores.hpp"

namespace windlass {

enum class Validation : std::uint8_t {
  periodic,  // may take only a part of the held-out samples
  complete,  // takes each exactly once
};

/// Another program's checkpoint, under the names that ours would use.
struct ForeignState {
  std::int64_t step = 0;
  std::map<std::string, std::vector<float>> arrays;
};

/// One worker's side of whatever is being trained. All workers call `reconcile` and `validate` together, so those may
/// use the workers' collectives. Steps may do so only under a lockstep rule.
class Learner {
 public:
  virtual ~Learner() = default;

  /// Takes this worker's samples of the next step. A GPU may still be at work on them when this returns.
  virtual void compute_gradients() = 0;

  /// This worker's share of the loss of each step that has ended since the last call: the sum over all workers is the
  /// loss of the global batch. With `all`, it first waits for every step.
  /// Call it after each `compute_gradients`. The result is valid until the next call.
  virtual std::span<const double> take_losses(bool all) = 0;

  /// Makes the state that workers keep apart, such as running statistics, the same on all of them, and
  /// makes the model ready to validate and serialize.
  virtual void reconcile() = 0;

  /// Nothing if there are no held-out samples.
  virtual std::optional<Scores> validate(Validation validation) = 0;

  /// Changes with the held-out samples, as far as that can be told quickly. For the first worker only.
  virtual std::uint64_t validation_checksum() const { return 0; }

  /// The reconciled model as the contents of a file; nothing if any of its values is not finite. For one worker only.
  virtual std::optional<std::string> serialize() const = 0;

  /// A name for that file, such as "model.caffemodel".
  virtual std::string file_name() const = 0;

  /// For a model that no rank can hold, in place of `serialize`: a folder in the format of a checkpoint, written at a
  /// location that does not exist yet.
  virtual bool writes_own_model() const { return false; }
  virtual void write_model(const std::string& /*location*/) const {}

  /// After `take_losses` has given a loss that is not finite: where that began, such as "in layer 'conv2'", if known.
  virtual std::string locate_fault() { return {}; }

  /// The layers by the index of their first weight, for naming a gradient.
  virtual std::map<std::int64_t, std::string> layers_by_weight() const { return {}; }

  /// For the first worker only, once. What identifies the model and its training data, without paths, which may change.
  /// A run continues only if these are as they were. The seed, the sharding and the optimizer are added to them.
  virtual std::vector<Setting> definition() const { return {}; }

  /// At rest, without collectives, and changing nothing: whatever this worker holds that the exchange does not.
  virtual void save(StateWriter& /*state*/) {}

  /// Collective over the workers, after the exchange's `restore`. This worker's next batch is that of the schedule's
  /// step `next_batch`: the count of its batches so far, or the job's place in the stream if the layout has changed.
  virtual void restore(const SavedState& state, std::int64_t next_batch) = 0;

  // These two run on the first worker, on another thread while training goes on.

  /// The model's file for a checkpoint to hold, if it has one.
  virtual std::optional<std::string> serialize_saved(const SavedState& /*state*/) const { return std::nullopt; }

  /// Writes what a solver's `snapshot_prefix` asks for. `run` is the run's folder.
  virtual void export_snapshot(const SavedState& /*state*/, const std::string& /*run*/) const {}

  /// On the first worker, for a `--snapshot` that is a file.
  virtual ForeignState read_foreign_state(const std::string& location) const {
    refuse("--snapshot {}: expected the folder of a run or of a checkpoint", location);
  }
};

}  // namespace windlass
