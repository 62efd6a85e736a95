#pragma once

// What we ask of cuDNN and cuBLASLt, in their own terms but without their headers.

#include <array>
#include <cstdint>
#include <functional>

#include "backend/backend.hpp"

namespace windlass::cuda {

/// Operands start at a multiple of this many bytes, unless a request says otherwise.
inline constexpr std::int64_t kOperandAlignment = 16;

/// In the order that each request gives; null for one that is left out.
using Operands = std::array<void*, 8>;

/// A library's kernels for one request. `run` queues them on the main stream.
struct Routine {
  std::function<void(const Operands& operands, void* scratch)> run;
  std::int64_t scratch_bytes = 0;
};

/// Operands: x, w, y, [fp32 bias]; or their gradients, as the pass has it. They have 2 or 3 spatial axes, are packed
/// channels-last, and are bf16 at that precision. The number of groups is x[1] / w[1].
struct Convolution {
  enum class Pass : std::uint8_t { forward, input_gradient, weight_gradient };
  Pass pass = Pass::forward;
  Precision precision = Precision::fp32;
  Shape x, w, y;
  Shape strides, pads_begin, pads_end, dilations;
  bool bias = false;
  bool relu = false;

  auto operator<=>(const Convolution&) const = default;
};

/// Forward: x, scale, mean, 1 / deviation, y, shift, [addend].
/// Backward: x, scale, mean, 1 / deviation, dy, dshift, dscale, dx.
/// The shape is [N, C, H, W], packed channels-last. Per-channel operands are fp32.
struct Normalization {
  bool backward = false;
  bool half = false;
  Shape shape;
  float epsilon = 0;
  bool addend = false;
  bool relu = false;

  auto operator<=>(const Normalization&) const = default;
};

/// Operands: a, b, d, [bias of d's type, one per row]. d = a * b for column-major matrices, `batch` times over.
struct MatrixProduct {
  struct Matrix {
    std::int64_t rows = 1;  // as stored, and packed
    std::int64_t columns = 1;
    std::int64_t batch_stride = 0;
    bool transposed = false;
    bool half = false;
  };
  Precision precision = Precision::fp32;
  Matrix a, b, d;
  std::int64_t batch = 1;
  std::int64_t alignment = kOperandAlignment;  // of a, b and d
  bool bias = false;
  bool relu = false;
};

/// The strides of a packed channels-last tensor. cuDNN tells the layout from them, so axes of extent 1 get theirs too.
inline Shape channels_last_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  std::int64_t stride = shape[1];
  for (std::size_t axis = shape.size() - 1; axis > 1; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  strides[0] = stride;
  return strides;
}

}  // namespace windlass::cuda
