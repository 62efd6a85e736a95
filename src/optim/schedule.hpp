#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "base/portable.hpp"
#include "optim/settings.hpp"

namespace windlass {

/// A RateSchedule as plain data that a device can evaluate. `step_values` points into the memory of whoever calls it.
struct RateCurve {
  RatePolicy policy;
  double base_rate;
  double gamma;
  double power;
  std::int64_t step_size;
  std::int64_t total_steps;  // after the warm-up
  std::int64_t warmup_steps;
  const std::int64_t* step_values;
  std::int64_t step_value_count;

  WINDLASS_PORTABLE double operator()(std::int64_t step) const {
    if (step >= warmup_steps) return base_rate * factor(step - warmup_steps);
    return base_rate * static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
  }

 private:
  WINDLASS_PORTABLE double factor(std::int64_t step) const {
    const auto t = static_cast<double>(step);
    switch (policy) {
      case RatePolicy::fixed:
        break;
      case RatePolicy::step:
        return std::pow(gamma, std::floor(t / static_cast<double>(step_size)));
      case RatePolicy::exp:
        return std::pow(gamma, t);
      case RatePolicy::inv:
        return std::pow(1 + gamma * t, -power);
      case RatePolicy::multistep:
        return std::pow(gamma, static_cast<double>(step_values_passed(step)));
      case RatePolicy::poly:
        return std::pow(step < total_steps ? 1 - t / static_cast<double>(total_steps) : 0, power);
      case RatePolicy::cosine:
        return step < total_steps ? (1 + std::cos(std::numbers::pi * t / static_cast<double>(total_steps))) / 2 : 0;
      case RatePolicy::sigmoid:
        return 1 / (1 + std::exp(-gamma * (t - static_cast<double>(step_size))));
    }
    return 1;
  }

  /// Caffe passes at most one value a step, in the order given, so a repeated value takes effect a step later.
  WINDLASS_PORTABLE std::int64_t step_values_passed(std::int64_t step) const {
    std::int64_t earliest = 0;
    for (std::int64_t passed = 0; passed < step_value_count; ++passed) {
      earliest = step_values[passed] > earliest ? step_values[passed] : earliest;  // std::max is host-only
      if (earliest > step) return passed;
      ++earliest;
    }
    return step_value_count;
  }
};

inline RateCurve curve_of(const RateSchedule& schedule) {
  return {.policy = schedule.policy,
          .base_rate = schedule.base_rate,
          .gamma = schedule.gamma,
          .power = schedule.power,
          .step_size = schedule.step_size,
          .total_steps = schedule.total_steps - schedule.warmup_steps,
          .warmup_steps = schedule.warmup_steps,
          .step_values = schedule.step_values.data(),
          .step_value_count = std::ssize(schedule.step_values)};
}

/// The rate of step `step`, counted from 0.
inline double learning_rate(const RateSchedule& schedule, std::int64_t step) { return curve_of(schedule)(step); }

}  // namespace windlass
