#pragma once

// BatchNorm where cuDNN has no fitting engine, over tensors seen as [pixels, channels].

#include <cmath>
#include <cstdint>

#include "backend/cuda/kernels/array.hpp"
#include "backend/cuda/kernels/launch.hpp"
#include "backend/maths.hpp"

namespace windlass::cuda {

struct NormInput {
  std::int64_t pixels;
  std::int64_t channels;
  float epsilon;
  Array x;
  float* mean;
  float* variance;

  WINDLASS_PORTABLE float inverse_deviation(std::int64_t c) const { return 1 / sqrtf(variance[c] + epsilon); }
  WINDLASS_PORTABLE float normalized(std::int64_t i, std::int64_t c) const {
    return (x[i] - mean[c]) * inverse_deviation(c);
  }
};

/// Moments about the first pixel, so that a large mean does not drown the variance.
struct NormMoments : Adding {
  NormInput in;

  WINDLASS_PORTABLE Pair term(std::int64_t c, std::int64_t pixel) const {
    const float offset = in.x[pixel * in.channels + c] - in.x[c];
    return {offset, offset * offset};
  }
  WINDLASS_PORTABLE void store(std::int64_t c, Pair total) const {
    const float offset = total.first / static_cast<float>(in.pixels);
    in.mean[c] = in.x[c] + offset;
    in.variance[c] = maths::relu(total.second / static_cast<float>(in.pixels) - offset * offset);
  }
};

struct NormForward {
  std::int64_t count;
  NormInput in;
  Array scale, shift, addend, y;
  bool relu;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t c = i % in.channels;
    const float value = in.normalized(i, c) * scale[c] + shift[c] + (addend ? addend[i] : 0);
    y.set(i, relu ? maths::relu(value) : value);
  }
};

/// cuDNN reports 1 / sqrt(variance + epsilon). This turns that into the variance, in place.
struct RecoverVariance {
  std::int64_t count;
  float epsilon;
  float* values;

  WINDLASS_PORTABLE void operator()(std::int64_t c) const {
    values[c] = maths::relu(1 / (values[c] * values[c]) - epsilon);
  }
};

/// What both passes of the gradient read.
struct NormGradient {
  NormInput in;
  Array dy, y;  // y only behind a ReLU
  Array dscale, dshift;

  WINDLASS_PORTABLE float incoming(std::int64_t i) const { return !y || y[i] > 0 ? dy[i] : 0; }
};

struct NormGradientSums : Adding {
  NormGradient g;

  WINDLASS_PORTABLE Pair term(std::int64_t c, std::int64_t pixel) const {
    const std::int64_t i = pixel * g.in.channels + c;
    const float gradient = g.incoming(i);
    return {gradient, gradient * (g.in.x[i] - g.in.mean[c])};
  }
  WINDLASS_PORTABLE void store(std::int64_t c, Pair total) const {
    g.dshift.set(c, total.first);
    g.dscale.set(c, total.second * g.in.inverse_deviation(c));
  }
};

struct NormBackward {
  std::int64_t count;
  NormGradient g;
  Array scale, dx, daddend;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t c = i % g.in.channels;
    const float gradient = g.incoming(i);
    const float expected = (g.dshift[c] + g.in.normalized(i, c) * g.dscale[c]) / static_cast<float>(g.in.pixels);
    dx.set(i, (gradient - expected) * scale[c] * g.in.inverse_deviation(c));
    if (daddend) daddend.set(i, gradient);
  }
};

}  // namespace windlass::cuda
