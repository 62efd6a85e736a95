#pragma once

#include <cstdint>
#include <vector>

namespace windlass {

/// What a net's step is like on any hardware. A run's summary has it, for predicting the step on other layouts.
struct StepProfile {
  /// A layer that can send factors in place of its gradient.
  struct DenseLayer {
    std::int64_t offset = 0;
    std::int64_t height = 0;
    std::int64_t width = 0;
    std::int64_t largest_batch = 0;  // the global batch up to which it does
    double share_of_work = 0;        // of the product of its factors
  };

  std::int64_t weights = 0;
  std::vector<std::int64_t> finished_from;  // after each equal part of the work: the gradients that can be sent
  std::vector<DenseLayer> dense_layers;
};

}  // namespace windlass
