#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/range.hpp"
#include "windlass/choices.hpp"

namespace windlass {

struct OwnRule;

/// Caffe's seven `lr_policy` values, and half a cosine.
enum class RatePolicy : std::uint8_t { fixed, step, exp, inv, multistep, poly, sigmoid, cosine };

struct RateSchedule {
  RatePolicy policy = RatePolicy::fixed;
  double base_rate = 0.01;
  double gamma = 0;
  double power = 0;
  std::int64_t step_size = 0;
  std::vector<std::int64_t> step_values;
  std::int64_t total_steps = 0;   // where `poly` and `cosine` reach zero
  std::int64_t warmup_steps = 0;  // the rate rises evenly over these, and the policy starts after them
};

struct OptimizerSettings {
  UpdateRule rule = UpdateRule::sgd;
  const OwnRule* own_rule = nullptr;  // in place of `rule`; each rank has its own copy
  RateSchedule schedule;
  float momentum = 0;
  float momentum2 = 0.999F;
  float rms_decay = 0.99F;
  float delta = 1e-8F;
  float weight_decay = 0;
  bool l1_decay = false;
  bool decoupled_decay = false;  // AdamW's: the decay shrinks the weights, and is no part of the gradient
  bool as_pytorch = false;  // SGD's history holds gradients rather than steps, and Adam's delta follows the correction
  std::optional<float> clip_norm;  // the most that the L2 norm of the averaged gradient may be
};

/// A stretch of the weight arena that shares its multipliers.
struct Segment {
  Range range;
  float rate_multiplier = 1;
  float decay_multiplier = 1;
};

}  // namespace windlass
