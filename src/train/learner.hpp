#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/saved_state.hpp"
#include "train/scores.hpp"

namespace windlass {

enum class Validation : std::uint8_t {
  periodic,  // may take only a part of the held-out samples
  complete,  // takes each exactly once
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

  /// The reconciled model as the contents of a file; nothing if any of its values is not finite. For one worker only.
  virtual std::optional<std::string> serialize() const = 0;

  /// A name for that file, such as "model.caffemodel".
  virtual std::string file_name() const = 0;

  /// For the first worker only, once. What identifies the model and its training data, without paths, which may change.
  /// A run continues only if these are as they were. The seed, the sharding and the optimizer are added to them.
  virtual std::vector<Setting> definition() const { return {}; }

  /// At rest, without collectives, and changing nothing: whatever this worker holds that the exchange does not.
  virtual void save(StateWriter& /*state*/) {}

  /// Collective over the workers, after the exchange's `restore`. This worker's next batch is that of the schedule's
  /// step `next_batch`: the count of its batches so far, or the job's place in the stream if the layout has changed.
  virtual void restore(const SavedState& /*state*/, std::int64_t /*next_batch*/) {}
};

}  // namespace windlass
