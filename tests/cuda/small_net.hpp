#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/cuda/resident_training.hpp"

namespace windlass::testing {

/// A residual classifier with one op of each family that a GPU treats differently, and seeded samples for it.
class SmallNet {
 public:
  static constexpr std::int64_t kSamples = 40;

  explicit SmallNet(std::int64_t side = 7);

  /// The result is the sum of the loss.
  Plan plan(std::int64_t rows) const;

  /// For `rows` in all, cut into micro-batches of at most `micro_batch`.
  cuda::TrainingSettings settings(std::int64_t rows, std::int64_t micro_batch,
                                  const OptimizerSettings& optimizer = {}) const;

  /// Some rows of the sample stream, which visits the samples out of order.
  struct Rows {
    std::vector<std::int64_t> samples, positions;
    std::vector<std::uint8_t> images;
    std::vector<float> labels;
    float scale = 0;

    std::vector<const void*> feeds() const { return {images.data(), labels.data(), positions.data(), &scale}; }
  };
  Rows rows(Range positions, std::int64_t global_batch) const;

  Arenas arenas() { return {weights, gradients, buffers}; }

  ParameterTable parameters;
  std::vector<float> weights, gradients, buffers;
  std::vector<std::uint8_t> images;
  std::vector<float> labels;

 private:
  Shape image_;
};

}  // namespace windlass::testing
