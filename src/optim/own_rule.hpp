#pragma once

#include <functional>
#include <span>

#include "optim/rules.hpp"
#include "windlass/weight_update.hpp"

namespace windlass {

/// A library user's update rule. It keeps two histories, and runs on one thread.
struct OwnRule {
  std::function<void(const WeightUpdate&)> function;

  /// Clips `gradient` and adds the decay, in place, and completes `update` from that and the scalars.
  void apply(const StepScalars& scalars, WeightUpdate update, std::span<float> gradient) const {
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      gradient[i] = scalars.gradient_scale * gradient[i] + scalars.l2_decay * update.weights[i];
    }
    update.gradient = gradient;
    update.learning_rate = scalars.rate;
    function(update);
  }
};

}  // namespace windlass
