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
  float shrinkage = 0;           // the share of each weight that decoupled decay takes
  float rate_after_history = 0;  // of SGD: 1 or 0

  // By arithmetic, since a branch would keep GCC from vectorising the update.
  WINDLASS_PORTABLE float early_rate() const { return rate_after_history + (1 - rate_after_history) * rate; }
  WINDLASS_PORTABLE float late_rate() const { return rate_after_history * rate + (1 - rate_after_history); }

  WINDLASS_PORTABLE StepScalars multiplied(float rate_multiplier, float decay_multiplier) const {
    StepScalars result = *this;
    result.rate *= rate_multiplier;
    result.l2_decay *= decay_multiplier;
    result.l1_decay *= decay_multiplier;
    result.shrinkage *= rate_multiplier * decay_multiplier;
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
    h.first = s.momentum * h.first + s.early_rate() * gradient;
    return s.late_rate() * h.first;
  }
};

struct Nesterov {
  static constexpr int kHistories = 1;
  WINDLASS_PORTABLE float operator()(const StepScalars& s, float gradient, History& h) const {
    const float before = s.late_rate() * h.first;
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
};

}  // namespace rules

/// What turns a step's learning rate into the scalars that change from step to step.
struct RateScaling {
  RateScaling() = default;
  explicit RateScaling(const OptimizerSettings& settings)
      : corrects_bias(settings.rule == UpdateRule::adam),
        corrects_delta(corrects_bias && settings.as_pytorch),
        delta(settings.delta),
        decoupled_decay(settings.decoupled_decay ? settings.weight_decay : 0) {}

  /// Adam makes up for averages that started at zero, `updates` steps ago.
  WINDLASS_PORTABLE void apply(StepScalars& s, double rate, std::int64_t updates) const {
    const auto count = static_cast<double>(updates + 1);
    const double first = corrects_bias ? 1 - std::pow(double{s.momentum}, count) : 1;
    const double second = corrects_bias ? std::sqrt(1 - std::pow(double{s.square_decay}, count)) : 1;
    s.rate = static_cast<float>(rate * (second / first));
    s.delta = corrects_delta ? static_cast<float>(delta * second) : delta;
    s.shrinkage = static_cast<float>(rate * decoupled_decay);
  }

  bool corrects_bias = false;
  bool corrects_delta = false;
  float delta = 0;
  float decoupled_decay = 0;
};

/// One weight after a step: clipping, then decay, then the rule.
template <typename Rule>
WINDLASS_PORTABLE inline float stepped(const StepScalars& s, float weight, float gradient, History& history) {
  const float sign = (weight > 0 ? 1.0F : 0.0F) - (weight < 0 ? 1.0F : 0.0F);
  return weight - s.shrinkage * weight -
         Rule{}(s, s.gradient_scale * gradient + s.l2_decay * weight + s.l1_decay * sign, history);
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
