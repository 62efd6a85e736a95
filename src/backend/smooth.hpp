#pragma once

// Transcendental functions without calls or branches, so that the host's loops over them vectorise.

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "base/portable.hpp"

namespace windlass::maths {

/// Within about 2e-7 of exp(x). What would be below 2e-38 is 0.
[[gnu::always_inline]] WINDLASS_PORTABLE inline float exponential(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  constexpr float kLowest = -86.9F;
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves a whole number in the low bits
  const float bounded = x < kLowest ? kLowest : x > 89 ? 89 : x;
  const float rounded = bounded * std::numbers::log2e_v<float> + kRounder;
  const float twos = rounded - kRounder;
  // NOLINTNEXTLINE(modernize-use-std-numbers): ln 2 in two parts, of which the first multiplies exactly
  const float r = (bounded - twos * 0.693359375F) + twos * 2.12194440e-4F;
  const float twice = 2 + r * (2 + r * (1 + r * (1.F / 3 + r * (1.F / 12 + r * (0.0167384F + r * 0.0027869F)))));
  const auto half_power = std::bit_cast<float>((std::bit_cast<std::uint32_t>(rounded) + 126U) << 23U);
  return x < kLowest ? 0 : twice * half_power;
#endif
}

[[gnu::always_inline]] WINDLASS_PORTABLE inline float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

/// The standard normal distribution at x, to 1e-7: formula 26.2.17 of Abramowitz and Stegun.
struct Normal {
  [[gnu::always_inline]] WINDLASS_PORTABLE explicit Normal(float x)
      : density(0.39894228F * exponential(-0.5F * x * x)) {
    const float t = 1 / (1 + 0.2316419F * fabsf(x));
    const float tail =
        density * t * (0.31938153F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
    below = x < 0 ? tail : 1 - tail;
  }

  float density;
  float below;
};

[[gnu::always_inline]] WINDLASS_PORTABLE inline float error_function(float x) {
  const float s = x * x;
  const float near_zero = 1.12837917F * x * (1 + s * (-1.F / 3 + s * (0.1F + s * (-1.F / 42 + s / 216))));
  return s < 0.1F ? near_zero : 2 * Normal(std::numbers::sqrt2_v<float> * x).below - 1;
}

}  // namespace windlass::maths
