#pragma once

#include <cstdint>
#include <initializer_list>

#include "base/portable.hpp"
#include "graph/tensor.hpp"

namespace windlass {

/// The distance in elements between neighbours along each axis; 0 for an axis of extent 1, which makes it broadcast.
Shape strides_of(const Tensor& tensor);

/// The same for the axes in this order.
Shape strides_of(const Tensor& tensor, const std::vector<int>& axes);

/// A walk over a shape by up to three strided operands, with as few axes as their strides allow. The last axis is the
/// one along which the first operand is densest. Plain data, so that a GPU kernel can take it by value.
struct Walk {
  static constexpr int kMaxAxes = 8;
  static constexpr int kOperands = 3;

  // NOLINTBEGIN(*-avoid-c-arrays): std::array is not usable in device code
  struct Offsets {
    std::int64_t of[kOperands] = {};
  };
  int axes = 0;  // at least 1
  std::int64_t count = 1;
  std::int64_t extents[kMaxAxes] = {};
  Offsets strides[kMaxAxes] = {};
  // NOLINTEND(*-avoid-c-arrays)

  /// Where step `index` of the walk is in each operand.
  WINDLASS_PORTABLE Offsets offsets(std::int64_t index) const {
    Offsets at;
    for (int axis = axes - 1; axis >= 0; --axis) {
      const std::int64_t place = axis == 0 ? index : index % extents[axis];
      for (int i = 0; i < kOperands; ++i) at.of[i] += place * strides[axis].of[i];
      index /= extents[axis];
    }
    return at;
  }
};

Walk make_walk(const Shape& shape, std::initializer_list<Shape> operand_strides);

}  // namespace windlass
