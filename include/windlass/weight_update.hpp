#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace windlass {

/// What an update rule is given: a stretch of the dense weights, or one row of an embedding table. How the dense
/// weights are cut into stretches depends on the ranks.
struct WeightUpdate {
  std::optional<std::size_t> table;  // nothing for dense weights
  std::uint64_t first = 0;           // the index of the first dense weight, or the row's key
  std::span<float> weights;
  std::span<const float> gradient;  // the mean over the batch, with any clipping and weight decay
  std::span<float> history;         // these two start at zero, are yours to use, and go into checkpoints
  std::span<float> second_history;
  float learning_rate = 0;
  std::int64_t step = 0;  // from 0
};

}  // namespace windlass
