#pragma once

// Pooling, and the convolutions for which cuDNN has no fitting engine. Everything is channels-last, filters too, and
// each thread gathers what its element needs, so there are no atomics.

#include <cstdint>

#include "backend/cuda/kernels/array.hpp"
#include "backend/cuda/kernels/launch.hpp"
#include "backend/geometry.hpp"

namespace windlass::cuda {

/// An element of a channels-last tensor.
struct Element {
  std::int64_t n;
  int z, y, x;
  std::int64_t c;
};

struct Volume {
  int depth = 1;
  int height = 1;
  int width = 1;
  std::int64_t channels = 1;

  WINDLASS_PORTABLE std::int64_t pixels() const { return static_cast<std::int64_t>(depth) * height * width; }

  WINDLASS_PORTABLE std::int64_t index(const Element& e) const {
    return (((e.n * depth + e.z) * height + e.y) * width + e.x) * channels + e.c;
  }

  WINDLASS_PORTABLE Element element(std::int64_t i) const {
    const std::int64_t pixel = i / channels;
    const std::int64_t row = pixel / width;
    const std::int64_t plane = row / height;
    return {plane / depth, static_cast<int>(plane % depth), static_cast<int>(row % height),
            static_cast<int>(pixel % width), i % channels};
  }
};

/// What pooling and its gradient share.
struct PoolWindows {
  PoolGeometry g;

  WINDLASS_PORTABLE Volume input() const { return {g.depth.input, g.height.input, g.width.input, g.channels}; }
  WINDLASS_PORTABLE Volume output() const { return {g.depth.output, g.height.output, g.width.output, g.channels}; }

  /// The row-major place of `in` within the window of `out`.
  WINDLASS_PORTABLE int place(const Element& in, const Element& out) const {
    const int row = (in.z - g.depth.origin(out.z)) * g.height.kernel + in.y - g.height.origin(out.y);
    return row * g.width.kernel + in.x - g.width.origin(out.x);
  }

  WINDLASS_PORTABLE float divisor(const Element& out) const {
    return static_cast<float>(g.depth.averaged(out.z, g.kind) * g.height.averaged(out.y, g.kind) *
                              g.width.averaged(out.x, g.kind));
  }
};

struct PoolForward {
  std::int64_t count;
  PoolWindows windows;
  Array x, y;
  std::int32_t* places;  // null for an average

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const PoolGeometry& g = windows.g;
    const Element out = windows.output().element(i);
    float result = 0;
    int place = -1;
    Element in = out;
    for (in.z = g.depth.first_inside(out.z); in.z < g.depth.end_inside(out.z); ++in.z) {
      for (in.y = g.height.first_inside(out.y); in.y < g.height.end_inside(out.y); ++in.y) {
        for (in.x = g.width.first_inside(out.x); in.x < g.width.end_inside(out.x); ++in.x) {
          const float value = x[windows.input().index(in)];
          if (places == nullptr) {
            result += value;
          } else if (place < 0 || value > result) {
            result = value;
            place = windows.place(in, out);
          }
        }
      }
    }
    y.set(i, places == nullptr ? result / windows.divisor(out) : result);
    if (places != nullptr) places[i] = place;
  }
};

struct PoolBackward {
  std::int64_t count;
  PoolWindows windows;
  Array dy, dx;
  const std::int32_t* places;

  /// The windows that hold input `i` run from the first to the last of these.
  WINDLASS_PORTABLE static int first_window(const PoolAxis& axis, int i) {
    return i + axis.pad_begin < axis.kernel ? 0 : (i + axis.pad_begin - axis.kernel) / axis.stride + 1;
  }
  WINDLASS_PORTABLE static int last_window(const PoolAxis& axis, int i) {
    const int last = (i + axis.pad_begin) / axis.stride;
    return last < axis.output ? last : axis.output - 1;
  }

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const PoolGeometry& g = windows.g;
    const Element in = windows.input().element(i);
    float sum = 0;
    Element out = in;
    for (out.z = first_window(g.depth, in.z); out.z <= last_window(g.depth, in.z); ++out.z) {
      for (out.y = first_window(g.height, in.y); out.y <= last_window(g.height, in.y); ++out.y) {
        for (out.x = first_window(g.width, in.x); out.x <= last_window(g.width, in.x); ++out.x) {
          const std::int64_t at = windows.output().index(out);
          if (places == nullptr) {
            sum += dy[at] / windows.divisor(out);
          } else if (places[at] == windows.place(in, out)) {
            sum += dy[at];
          }
        }
      }
    }
    dx.set(i, sum);
  }
};

/// One spatial axis of a convolution. Each function returns a place, or -1 if there is none.
struct ConvAxis {
  std::int64_t stride = 1;
  std::int64_t pad = 0;
  std::int64_t dilation = 1;

  WINDLASS_PORTABLE int input_of(int out, int tap, int inputs) const {
    const std::int64_t in = out * stride + tap * dilation - pad;
    return in >= 0 && in < inputs ? static_cast<int>(in) : -1;
  }
  WINDLASS_PORTABLE int output_of(int in, int tap, int outputs) const {
    const std::int64_t reach = in + pad - tap * dilation;
    return reach >= 0 && reach % stride == 0 && reach / stride < outputs ? static_cast<int>(reach / stride) : -1;
  }
};

/// An Element of `filter` has its filter's number in `n`.
struct ConvWindows {
  Volume input, filter, output;
  ConvAxis depth, height, width;
  std::int64_t filters_per_group = 1;

  WINDLASS_PORTABLE static bool exists(const Element& e) { return e.z >= 0 && e.y >= 0 && e.x >= 0; }

  WINDLASS_PORTABLE Element input_of(const Element& out, const Element& tap) const {
    return {out.n, depth.input_of(out.z, tap.z, input.depth), height.input_of(out.y, tap.y, input.height),
            width.input_of(out.x, tap.x, input.width), tap.n / filters_per_group * filter.channels + tap.c};
  }
  WINDLASS_PORTABLE Element output_of(const Element& in, const Element& tap) const {
    return {in.n, depth.output_of(in.z, tap.z, output.depth), height.output_of(in.y, tap.y, output.height),
            width.output_of(in.x, tap.x, output.width), tap.n};
  }
};

struct ConvForward {
  std::int64_t count;
  ConvWindows g;
  Array x, w, y;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const Element out = g.output.element(i);
    float sum = 0;
    for (std::int64_t p = 0; p < g.filter.pixels(); ++p) {
      const std::int64_t first_weight = (out.c * g.filter.pixels() + p) * g.filter.channels;
      const Element in = g.input_of(out, g.filter.element(first_weight));
      if (!ConvWindows::exists(in)) continue;
      const std::int64_t first_input = g.input.index(in);
      for (std::int64_t c = 0; c < g.filter.channels; ++c) sum += x[first_input + c] * w[first_weight + c];
    }
    y.set(i, sum);
  }
};

struct ConvBackward {
  std::int64_t count;
  ConvWindows g;
  Array dx, w, dy;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const Element in = g.input.element(i);
    const std::int64_t filter_size = g.filter.pixels() * g.filter.channels;
    const std::int64_t first_filter = in.c / g.filter.channels * g.filters_per_group;
    float sum = 0;
    for (std::int64_t p = 0; p < g.filter.pixels(); ++p) {
      const std::int64_t first_weight = first_filter * filter_size + p * g.filter.channels + in.c % g.filter.channels;
      const Element out = g.output_of(in, g.filter.element(first_weight));
      if (!ConvWindows::exists(out)) continue;
      const std::int64_t first = g.output.index(out);
      for (std::int64_t f = 0; f < g.filters_per_group; ++f) sum += dy[first + f] * w[first_weight + f * filter_size];
    }
    dx.set(i, sum);
  }
};

/// One output for each weight, with a term for each pixel of dy.
struct ConvWeightSums : Adding {
  ConvWindows g;
  Array x, dw, dy;

  WINDLASS_PORTABLE Pair term(std::int64_t weight, std::int64_t pixel) const {
    const Element tap = g.filter.element(weight);
    const std::int64_t at = pixel * g.output.channels + tap.n;
    const Element in = g.input_of(g.output.element(at), tap);
    return {ConvWindows::exists(in) ? x[g.input.index(in)] * dy[at] : 0, 0};
  }
  WINDLASS_PORTABLE void store(std::int64_t weight, Pair total) const { dw.set(weight, total.first); }
};

}  // namespace windlass::cuda
