#pragma once

// Softmax, and the ops that compare class scores with labels.

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "backend/cuda/kernels/array.hpp"
#include "backend/cuda/kernels/launch.hpp"
#include "backend/maths.hpp"

namespace windlass::cuda {

WINDLASS_PORTABLE inline std::int64_t place_of(const maths::ClassScores& scores, std::int64_t i) {
  return i / (scores.classes * scores.inner) * scores.inner + i % scores.inner;
}

/// For each place, in one pass: the highest score, and the sum of exp(score - highest).
struct SoftmaxSums {
  maths::ClassScores scores;
  Array x;
  Pair* sums;

  WINDLASS_PORTABLE static Pair identity() { return {-FLT_MAX, 0}; }
  WINDLASS_PORTABLE static Pair combine(Pair a, Pair b) {
    const float highest = a.first > b.first ? a.first : b.first;
    return {highest, a.second * expf(a.first - highest) + b.second * expf(b.first - highest)};
  }
  WINDLASS_PORTABLE Pair term(std::int64_t place, std::int64_t c) const {
    return {x[scores.first_score(place) + c * scores.inner], 1};
  }
  WINDLASS_PORTABLE void store(std::int64_t place, Pair total) const { sums[place] = total; }
};

struct SoftmaxForward {
  std::int64_t count;
  maths::ClassScores scores;
  const Pair* sums;
  Array x, y;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const Pair total = sums[place_of(scores, i)];
    y.set(i, expf(x[i] - total.first) / total.second);
  }
};

/// Over all places: the cross-entropy of probabilities or, with a `k`, the top-k hits of scores.
struct LabelSum : Adding {
  maths::ClassScores scores;
  std::int64_t k;
  const float* values;
  Array labels, sum;

  WINDLASS_PORTABLE Pair term(std::int64_t /*output*/, std::int64_t place) const {
    if (k == 0) return {scores.loss(values, place, labels[place]), 0};
    return {scores.in_top(k, values, place, labels[place]) ? 1.0F : 0.0F, 0};
  }
  WINDLASS_PORTABLE void store(std::int64_t /*output*/, Pair total) const { sum.set(0, total.first); }
};

struct CrossEntropyBackward {
  std::int64_t count;
  maths::ClassScores scores;
  Array scale, probabilities, labels, dx;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t truth = scores.class_of(labels[place_of(scores, i)]);
    dx.set(i, scale[0] * maths::ClassScores::loss_gradient(probabilities[i], i / scores.inner % scores.classes, truth));
  }
};

}  // namespace windlass::cuda
