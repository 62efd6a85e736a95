#pragma once

#include <cstdint>

#include "backend/cuda/kernels/array.hpp"
#include "backend/cuda/kernels/launch.hpp"
#include "backend/geometry.hpp"
#include "backend/maths.hpp"
#include "graph/strides.hpp"

namespace windlass::cuda {

struct CopyFunction {
  WINDLASS_PORTABLE float operator()(float x, float /*unused*/) const { return x; }
};

struct UnaryFunction {
  op::Unary op;
  WINDLASS_PORTABLE float operator()(float x, float /*unused*/) const {
    return maths::with_functor(op, [x](auto function) { return function(x); });
  }
};

/// op::UnaryGrad or op::Binary.
template <typename Op>
struct FunctionOfTwo {
  Op op;
  WINDLASS_PORTABLE float operator()(float a, float b) const {
    return maths::with_functor(op, [a, b](auto function) { return function(a, b); });
  }
};

/// y = function(a, [b]) over a walk of (y, a, b).
template <typename Function>
struct Map {
  std::int64_t count;
  Walk walk;
  Function function;
  Array y, a, b;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const Walk::Offsets at = walk.offsets(i);
    y.set(at.of[0], function(a[at.of[1]], b ? b[at.of[2]] : 0));
  }
};

/// The same over arrays that lie alike.
template <typename Function>
Map<Function> dense_map(std::int64_t count, Function function, Array y, Array a, Array b = {}) {
  return {count, make_walk({count}, {{1}, {1}, {1}}), function, y, a, b};
}

/// Adds a bias along the last axis and rectifies, in place, where a library could not.
struct Epilogue {
  std::int64_t count;
  std::int64_t channels;
  Array y, bias;
  bool relu;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const float value = y[i] + (bias ? bias[i % channels] : 0);
    y.set(i, relu ? maths::relu(value) : value);
  }
};

struct SumOverAxes : Adding {
  Walk kept;    // of (x, y)
  Walk summed;  // of x
  Array x, y;

  WINDLASS_PORTABLE Pair term(std::int64_t output, std::int64_t t) const {
    return {x[kept.offsets(output).of[0] + summed.offsets(t).of[0]], 0};
  }
  WINDLASS_PORTABLE void store(std::int64_t output, Pair total) const {
    y.set(kept.offsets(output).of[1], total.first);
  }
};

struct DropOut {
  std::int64_t count;
  std::int64_t sample_size;
  std::int64_t width;  // the channels, if they lie last; otherwise the whole sample
  op::Dropout op;
  const std::int64_t* positions;
  Array x, y;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t within = i % sample_size;
    const std::int64_t row_major = within % width * (sample_size / width) + within / width;
    y.set(i, x[i] * maths::DropoutMask(op, positions[i / sample_size])(static_cast<std::uint32_t>(row_major)));
  }
};

/// One index for each pixel of the output.
struct PreprocessPixels {
  std::int64_t count;
  PreprocessGeometry geometry;
  const void* raw;
  bool raw_bytes;
  const std::int64_t* positions;
  Array mean, y;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t pixels = geometry.height * geometry.width;
    const std::int64_t n = i / pixels;
    const std::int64_t pixel = i % pixels;
    const auto crop = geometry.crop_at(positions[n]);
    for (std::int64_t c = 0; c < geometry.channels; ++c) {
      const std::int64_t source = geometry.source(crop, c, pixel / geometry.width, pixel % geometry.width);
      const std::int64_t at = n * geometry.raw_count() + source;
      const float value = raw_bytes ? static_cast<float>(static_cast<const std::uint8_t*>(raw)[at])
                                    : static_cast<const float*>(raw)[at];
      const float level = mean ? mean[geometry.mean_per_channel ? c : source] : 0;
      y.set(geometry.channels_last ? i * geometry.channels + c : (n * geometry.channels + c) * pixels + pixel,
            (value - level) * geometry.scale);
    }
  }
};

}  // namespace windlass::cuda
