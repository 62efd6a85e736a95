#pragma once

#include <cstdint>

#include "backend/cuda/kernels/array.hpp"
#include "backend/maths.hpp"

namespace windlass::cuda {

/// A channels-last input of local response normalisation.
struct LrnInput {
  op::Lrn lrn;
  std::int64_t channels;
  Array x;

  /// Sums `term` over the elements in the window of element `i`.
  template <typename Term>
  WINDLASS_PORTABLE float window_sum(std::int64_t i, const Term& term) const {
    const std::int64_t before = i % channels;
    const std::int64_t after = channels - 1 - before;
    const std::int64_t last = i + (after < lrn.reach ? after : lrn.reach);
    float sum = 0;
    for (std::int64_t j = i - (before < lrn.reach ? before : lrn.reach); j <= last; ++j) sum += term(j);
    return sum;
  }

  WINDLASS_PORTABLE float base(std::int64_t i) const {
    return lrn.bias + lrn.alpha * window_sum(i, [&](std::int64_t j) { return x[j] * x[j]; });
  }
};

struct LrnForward {
  std::int64_t count;
  LrnInput in;
  Array y;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    y.set(i, in.x[i] * maths::power(in.base(i), -in.lrn.beta));
  }
};

struct LrnBackward {
  std::int64_t count;
  LrnInput in;
  Array dy, dx;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const float beta = in.lrn.beta;
    const float through_bases =
        in.window_sum(i, [&](std::int64_t j) { return dy[j] * in.x[j] * maths::power(in.base(j), -beta - 1); });
    dx.set(i, dy[i] * maths::power(in.base(i), -beta) - 2 * in.lrn.alpha * beta * in.x[i] * through_bases);
  }
};

}  // namespace windlass::cuda
