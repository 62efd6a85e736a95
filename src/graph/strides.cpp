#include "graph/strides.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/fail.hpp"

namespace windlass {

Shape strides_of(const Tensor& tensor) {
  std::vector<int> outer_to_inner(tensor.shape.size());
  std::iota(outer_to_inner.begin(), outer_to_inner.end(), 0);
  if (tensor.layout == Layout::channels_last && tensor.rank() > 2) {
    std::rotate(outer_to_inner.begin() + 1, outer_to_inner.begin() + 2, outer_to_inner.end());
  }
  Shape strides(tensor.shape.size());
  std::int64_t stride = 1;
  for (const int axis : std::views::reverse(outer_to_inner)) {
    strides[axis] = tensor.shape[axis] == 1 ? 0 : stride;
    stride *= tensor.shape[axis];
  }
  return strides;
}

Shape strides_of(const Tensor& tensor, const std::vector<int>& axes) {
  const Shape own = strides_of(tensor);
  Shape strides(axes.size());
  std::ranges::transform(axes, strides.begin(), [&](int axis) { return own[axis]; });
  return strides;
}

Walk make_walk(const Shape& shape, std::initializer_list<Shape> operand_strides) {
  const std::span operands(operand_strides);
  expect(!operands.empty() && operands.size() <= Walk::kOperands, "a walk has 1 to 3 operands");
  std::vector<std::size_t> order;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) order.push_back(axis);
  }
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t axis) { return operands[0][axis]; });

  Walk walk{.count = element_count(shape)};
  for (const std::size_t axis : order) {
    bool continues_last = walk.axes > 0;
    for (std::size_t i = 0; i < operands.size() && continues_last; ++i) {
      continues_last = walk.strides[walk.axes - 1].of[i] == operands[i][axis] * shape[axis];
    }
    if (!continues_last) {
      if (walk.axes == Walk::kMaxAxes) refuse("the shape {} is past the limit of 8 axes", to_string(shape));
      walk.extents[walk.axes++] = 1;
    }
    walk.extents[walk.axes - 1] *= shape[axis];
    for (std::size_t i = 0; i < operands.size(); ++i) walk.strides[walk.axes - 1].of[i] = operands[i][axis];
  }
  if (walk.axes == 0) walk.extents[walk.axes++] = 1;
  return walk;
}

}  // namespace windlass
