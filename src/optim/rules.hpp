#pragma once

#include <cmath>
#include <cstdint>

#include "base/portable.hpp"
#include "optim/settings.hpp"

namespace windlass {

/// All that an update needs besides its arrays.
struct StepScalars {
  float rate = 0;            // with Adam's bias correction
  float gradient_scale = 1;  // below 1 when clipping
  float l2_decay = 0;
  float l1_decay = 0;
  float momentum = 0;
  float square_decay = 0;  // of RMSProp's and Adam's mean squares
  float delta = 0;

  WINDLASS_PORTABLE StepScalars multiplied(float rate_multiplier, float decay_multiplier) const {
    StepScalars result = *this;
    result.rate *= rate_multiplier;
    result.l2_decay *= decay_multiplier;
    result.l1_decay *= decay_multiplier;
    return result;
  }
};

WINDLASS_PORTABLE inline float clipping_scale(double squared_norm, float limit) {
  const double norm = std::sqrt(squared_norm);
  return norm > limit ? static_cast<float>(limit / norm) : 1.0F;
}

WINDLASS_PORTABLE inline float moving_average(float average, float value, float decay) {
  return decay * average + (1 - decay) * value;
}

/// What a rule remembers of one weight. It starts at zero.
struct History {
  float first = 0;
  float second = 0;
};

// Each rule returns the amount to subtract from the weight, and says how many values of History it uses.
namespace rules {

struct Sgd {
  static constexpr int kHistories = 1;
  WINDLASS_PORTABLE float operator()(const StepScalars& s, float gradient, History& h) const {
    h.first = s.momentum * h.first + s.rate * gradient;
    return h.first;
  }
};

struct Nesterov {
  static constexpr int kHistories = 1;
  WINDLASS_PORTABLE float operator()(const StepScalars& s, float gradient, History& h) const {
    const float before = h.first;
    return (1 + s.momentum) * Sgd{}(s, gradient, h) - s.momentum * before;
  }
};

struct AdaGrad {
  static constexpr int kHistories = 1;
  WINDLASS_PORTABLE float operator()(const StepScalars& s, float gradient, History& h) const {
    h.first += gradient * gradient;
    return s.rate * gradient / (std::sqrt(h.first) + s.delta);
  }
};

struct RmsProp {
  static constexpr int kHistories = 1;
  WINDLASS_PORTABLE float operator()(const StepScalars& s, float gradient, History& h) const {
    h.first = moving_average(h.first, gradient * gradient, s.square_decay);
    return s.rate * gradient / (std::sqrt(h.first) + s.delta);
  }
};

struct AdaDelta {
  static constexpr int kHistories = 2;
  WINDLASS_PORTABLE float operator()(const StepScalars& s, float gradient, History& h) const {
    h.first = moving_average(h.first, gradient * gradient, s.momentum);
    const float change = gradient * std::sqrt((h.second + s.delta) / (h.first + s.delta));
    h.second = moving_average(h.second, change * change, s.momentum);
    return s.rate * change;
  }
};

struct Adam {
  static constexpr int kHistories = 2;
  WINDLASS_PORTABLE float operator()(const StepScalars& s, float gradient, History& h) const {
    h.first = moving_average(h.first, gradient, s.momentum);
    h.second = moving_average(h.second, gradient * gradient, s.square_decay);
    return s.rate * h.first / (std::sqrt(h.second) + s.delta);
  }

  /// The factor on the rate that makes up for averages that started at zero.
  WINDLASS_PORTABLE static double bias_correction(double momentum, double square_decay, std::int64_t step) {
    const auto updates = static_cast<double>(step + 1);
    return std::sqrt(1 - std::pow(square_decay, updates)) / (1 - std::pow(momentum, updates));
  }
};

}  // namespace rules

/// One weight after a step: clipping, then decay, then the rule.
template <typename Rule>
WINDLASS_PORTABLE inline float stepped(const StepScalars& s, float weight, float gradient, History& history) {
  const float sign = (weight > 0 ? 1.0F : 0.0F) - (weight < 0 ? 1.0F : 0.0F);
  return weight - Rule{}(s, s.gradient_scale * gradient + s.l2_decay * weight + s.l1_decay * sign, history);
}

/// Calls `visitor` with the functor of `rule`. Inlined, so that it takes on its caller's instruction set.
template <typename Visitor>
[[gnu::always_inline]] inline auto visit_rule(UpdateRule rule, const Visitor& visitor) {
  switch (rule) {
    case UpdateRule::sgd:
      break;
    case UpdateRule::nesterov:
      return visitor(rules::Nesterov{});
    case UpdateRule::adagrad:
      return visitor(rules::AdaGrad{});
    case UpdateRule::rmsprop:
      return visitor(rules::RmsProp{});
    case UpdateRule::adadelta:
      return visitor(rules::AdaDelta{});
    case UpdateRule::adam:
      return visitor(rules::Adam{});
  }
  return visitor(rules::Sgd{});
}

}  // namespace windlass
