#pragma once

// The arithmetic of single elements, written once for every back end.

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "backend/smooth.hpp"
#include "base/portable.hpp"
#include "base/random.hpp"
#include "graph/ops.hpp"

namespace windlass::maths {

using op::BinaryFunction;
using op::UnaryFunction;

/// Passes NaN on, so that a diverged run is seen in its loss.
WINDLASS_PORTABLE inline float relu(float x) { return x < 0 ? 0 : x; }

/// Local response normalisation nearly always has this exponent, for which roots are many times quicker than powf.
inline constexpr float kUsualLrnPower = -0.75F;
WINDLASS_PORTABLE inline float usual_lrn_power(float x) { return 1 / sqrtf(x * sqrtf(x)); }

WINDLASS_PORTABLE inline float power(float x, float exponent) {
  if (exponent == kUsualLrnPower) return usual_lrn_power(x);
  return exponent == kUsualLrnPower - 1 ? usual_lrn_power(x) / x : powf(x, exponent);
}

WINDLASS_PORTABLE inline float clip(float x, float lowest, float highest) {
  const float raised = x < lowest ? lowest : x;
  return raised > highest ? highest : raised;
}

/// GELU's approximation is x * sigmoid(x * (kGeluLinear + kGeluCubic * x * x)).
inline constexpr float kGeluLinear = 1.5957691F;
inline constexpr float kGeluCubic = 0.044715F * kGeluLinear;

/// The slope of x * sigmoid(u), where `stretch` is x times the slope of u.
[[gnu::always_inline]] WINDLASS_PORTABLE inline float gated_slope(float u, float stretch) {
  const float gate = sigmoid(u);
  return gate * (1 + stretch * (1 - gate));
}

[[gnu::always_inline]] WINDLASS_PORTABLE inline float gelu_tanh_slope(float x) {
  return gated_slope(x * (kGeluLinear + kGeluCubic * x * x), x * (kGeluLinear + 3 * kGeluCubic * x * x));
}

[[gnu::always_inline]] WINDLASS_PORTABLE inline float gelu_slope(float x) {
  const Normal normal(x);
  return normal.below + x * normal.density;
}

template <UnaryFunction kFunction>
struct Unary {
  float alpha = 0;
  float beta = 0;

  [[gnu::always_inline]] WINDLASS_PORTABLE float operator()(float x) const {
    if constexpr (kFunction == UnaryFunction::relu) return x > 0 ? x : alpha * x;
    if constexpr (kFunction == UnaryFunction::sigmoid) return sigmoid(x);
    if constexpr (kFunction == UnaryFunction::tanh) return tanhf(x);
    if constexpr (kFunction == UnaryFunction::scale) return alpha * x;
    if constexpr (kFunction == UnaryFunction::square) return x * x;
    if constexpr (kFunction == UnaryFunction::inverse_sqrt) return 1 / sqrtf(x + alpha);
    if constexpr (kFunction == UnaryFunction::elu) return x > 0 ? x : alpha * (exponential(x) - 1);
    if constexpr (kFunction == UnaryFunction::exp) return exponential(x);
    if constexpr (kFunction == UnaryFunction::log) return logf(x);
    if constexpr (kFunction == UnaryFunction::power) return power(x, alpha);
    if constexpr (kFunction == UnaryFunction::abs) return fabsf(x);
    if constexpr (kFunction == UnaryFunction::softplus) return relu(x) + log1pf(expf(-fabsf(x)));
    if constexpr (kFunction == UnaryFunction::sqrt) return sqrtf(x);
    if constexpr (kFunction == UnaryFunction::floor) return floorf(x);
    if constexpr (kFunction == UnaryFunction::sin) return sinf(x);
    if constexpr (kFunction == UnaryFunction::cos) return cosf(x);
    if constexpr (kFunction == UnaryFunction::erf) return error_function(x);
    if constexpr (kFunction == UnaryFunction::gelu) return x * Normal(x).below;
    if constexpr (kFunction == UnaryFunction::gelu_tanh) return x * sigmoid(x * (kGeluLinear + kGeluCubic * x * x));
    if constexpr (kFunction == UnaryFunction::silu) return x * sigmoid(x);
    if constexpr (kFunction == UnaryFunction::hard_swish) return x * clip(x * (1.F / 6) + 0.5F, 0, 1);
    if constexpr (kFunction == UnaryFunction::clip) return clip(x, alpha, beta);
    if constexpr (kFunction == UnaryFunction::reciprocal_or_zero) return x == 0 ? 0 : 1 / x;
  }
};

/// `v` is the function's input or output, as op::derivative_reads_output says.
template <UnaryFunction kFunction>
struct UnaryGrad {
  float alpha = 0;
  float beta = 0;

  // NOLINTNEXTLINE(readability-function-cognitive-complexity): a table, of which one line is compiled
  [[gnu::always_inline]] WINDLASS_PORTABLE float operator()([[maybe_unused]] float dy, [[maybe_unused]] float v) const {
    if constexpr (kFunction == UnaryFunction::relu) return v > 0 ? dy : alpha == 0 ? 0 : alpha * dy;
    if constexpr (kFunction == UnaryFunction::sigmoid) return dy * v * (1 - v);
    if constexpr (kFunction == UnaryFunction::tanh) return dy * (1 - v * v);
    if constexpr (kFunction == UnaryFunction::scale) return dy * alpha;
    if constexpr (kFunction == UnaryFunction::square) return dy * 2 * v;
    if constexpr (kFunction == UnaryFunction::inverse_sqrt) return dy * -0.5F * v * v * v;
    if constexpr (kFunction == UnaryFunction::elu) return v > 0 ? dy : dy * (v + alpha);
    if constexpr (kFunction == UnaryFunction::exp) return dy * v;
    if constexpr (kFunction == UnaryFunction::log) return dy / v;
    if constexpr (kFunction == UnaryFunction::power) return dy * alpha * power(v, alpha - 1);
    if constexpr (kFunction == UnaryFunction::abs) return v > 0 ? dy : v < 0 ? -dy : 0;
    if constexpr (kFunction == UnaryFunction::softplus) return dy * sigmoid(v);
    if constexpr (kFunction == UnaryFunction::sqrt) return dy * 0.5F / v;
    if constexpr (kFunction == UnaryFunction::floor) return 0;
    if constexpr (kFunction == UnaryFunction::sin) return dy * cosf(v);
    if constexpr (kFunction == UnaryFunction::cos) return -dy * sinf(v);
    if constexpr (kFunction == UnaryFunction::erf) return dy * 1.12837917F * exponential(-v * v);
    if constexpr (kFunction == UnaryFunction::gelu) return dy * gelu_slope(v);
    if constexpr (kFunction == UnaryFunction::gelu_tanh) return dy * gelu_tanh_slope(v);
    if constexpr (kFunction == UnaryFunction::silu) return dy * gated_slope(v, v);
    if constexpr (kFunction == UnaryFunction::hard_swish) return v <= -3 ? 0 : v < 3 ? dy * (v * (1.F / 3) + 0.5F) : dy;
    if constexpr (kFunction == UnaryFunction::clip) return v >= alpha && v <= beta ? dy : 0;
    if constexpr (kFunction == UnaryFunction::reciprocal_or_zero) return -dy * v * v;
  }
};

template <BinaryFunction kFunction>
struct Binary {
  template <typename Real>
  WINDLASS_PORTABLE Real operator()(Real a, Real b) const {
    if constexpr (kFunction == BinaryFunction::add) return a + b;
    if constexpr (kFunction == BinaryFunction::subtract) return a - b;
    if constexpr (kFunction == BinaryFunction::multiply) return a * b;
    if constexpr (kFunction == BinaryFunction::max) return a > b ? a : b;
    if constexpr (kFunction == BinaryFunction::equal) return a == b ? 1 : 0;
    if constexpr (kFunction == BinaryFunction::greater) return a > b ? 1 : 0;
    if constexpr (kFunction == BinaryFunction::divide) return a / b;
    if constexpr (kFunction == BinaryFunction::power) return std::pow(a, b);
    if constexpr (kFunction == BinaryFunction::masked) return b != 0 ? a : 0;
  }
};

struct Blend {
  op::Blend blend;
  WINDLASS_PORTABLE float operator()(float buffer, float value) const {
    return blend.decay * buffer + blend.gain * value;
  }
};

/// Calls `use` with `value` as a compile-time constant; `kLast` is its enumeration's last value.
template <auto kLast, typename Use>
WINDLASS_PORTABLE auto with_constant(decltype(kLast) value, const Use& use) {
  if constexpr (static_cast<int>(kLast) > 0) {
    if (value != kLast) return with_constant<static_cast<decltype(kLast)>(static_cast<int>(kLast) - 1)>(value, use);
  }
  return use(std::integral_constant<decltype(kLast), kLast>());
}

// Each calls `use` with the op's functor.

template <typename Use>
WINDLASS_PORTABLE auto with_functor(const op::Unary& unary, const Use& use) {
  return with_constant<UnaryFunction::reciprocal_or_zero>(
      unary.function, [&](auto function) { return use(Unary<decltype(function)::value>{unary.alpha, unary.beta}); });
}

template <typename Use>
WINDLASS_PORTABLE auto with_functor(const op::UnaryGrad& grad, const Use& use) {
  return with_constant<UnaryFunction::reciprocal_or_zero>(grad.unary.function, [&](auto function) {
    return use(UnaryGrad<decltype(function)::value>{grad.unary.alpha, grad.unary.beta});
  });
}

template <typename Use>
WINDLASS_PORTABLE auto with_functor(const op::Binary& binary, const Use& use) {
  return with_constant<BinaryFunction::masked>(binary.function,
                                               [&](auto function) { return use(Binary<decltype(function)::value>{}); });
}

/// Dropout for the sample at one position of the stream.
class DropoutMask {
 public:
  WINDLASS_PORTABLE DropoutMask(const op::Dropout& dropout, std::int64_t position)
      : key_(dropout.key.fork(position)), ratio_(dropout.ratio), gain_(1 / (1 - dropout.ratio)) {}

  /// What the element with this row-major index in its sample is multiplied by.
  WINDLASS_PORTABLE float operator()(std::uint32_t index) const { return key_.unit(index) < ratio_ ? 0 : gain_; }

 private:
  RandomKey key_;
  float ratio_;
  float gain_;
};

/// The class that a label names, or one of these.
inline constexpr std::int64_t kIgnoredLabel = -1;
inline constexpr std::int64_t kInvalidLabel = -2;

/// Scores seen as [outer, classes, inner], with one label for each of the outer * inner places.
struct ClassScores {
  std::int64_t places = 0;
  std::int64_t classes = 0;
  std::int64_t inner = 0;  // also the distance between one place's scores
  bool ignores = false;
  float ignored_label = 0;

  WINDLASS_PORTABLE std::int64_t first_score(std::int64_t place) const {
    return place / inner * classes * inner + place % inner;
  }

  WINDLASS_PORTABLE std::int64_t class_of(float label) const {
    if (ignores && label == ignored_label) return kIgnoredLabel;
    return label >= 0 && label < static_cast<float>(classes) ? static_cast<std::int64_t>(label) : kInvalidLabel;
  }

  WINDLASS_PORTABLE float loss(const float* probabilities, std::int64_t place, float label) const {
    const auto truth = class_of(label);
    if (truth < 0) return truth == kIgnoredLabel ? 0 : NAN;
    const float p = probabilities[first_score(place) + truth * inner];
    return -logf(p < FLT_MIN ? FLT_MIN : p);
  }

  WINDLASS_PORTABLE static float loss_gradient(float probability, std::int64_t this_class, std::int64_t truth) {
    return truth == kIgnoredLabel ? 0 : probability - (this_class == truth ? 1.0F : 0.0F);
  }

  WINDLASS_PORTABLE bool in_top(std::int64_t k, const float* scores, std::int64_t place, float label) const {
    const auto truth = class_of(label);
    if (truth < 0) return false;
    const float* own = scores + first_score(place);
    std::int64_t not_below = 0;  // counts the true class too, and NaN
    for (std::int64_t c = 0; c < classes; ++c) not_below += own[c * inner] < own[truth * inner] ? 0 : 1;
    return not_below <= k;
  }

  /// Calls `take(index in the output, class)` for a place's k highest scores, falling; of equal ones, the last first.
  template <typename Scores, typename Take>
  WINDLASS_PORTABLE void for_each_top(std::int64_t k, const Scores& scores, std::int64_t place,
                                      const Take& take) const {
    const std::int64_t first = first_score(place);
    const auto precedes = [&](std::int64_t a, std::int64_t b) {
      const float mine = scores[first + a * inner];
      const float other = scores[first + b * inner];
      return mine > other || (!(mine < other) && a > b);
    };
    std::int64_t previous = -1;
    for (std::int64_t rank = 0; rank < k; ++rank) {
      std::int64_t best = -1;
      for (std::int64_t c = 0; c < classes; ++c) {
        if ((previous < 0 || precedes(previous, c)) && (best < 0 || precedes(c, best))) best = c;
      }
      if (best >= 0) previous = best;  // NaN has no order, and may leave none
      take((place / inner * k + rank) * inner + place % inner, previous);
    }
  }
};

}  // namespace windlass::maths
