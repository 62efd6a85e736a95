#include "formats/onnx/folding.hpp"

#include <cmath>

#include "backend/maths.hpp"
#include "graph/shape_inference.hpp"
#include "graph/strides.hpp"

namespace windlass::onnx::folding {
namespace {

Shape row_major(const Shape& shape) { return strides_of(Tensor{.shape = shape}); }

template <typename Visit>
void walk_over(const Shape& shape, std::initializer_list<Shape> strides, const Visit& visit) {
  const Walk walk = make_walk(shape, strides);
  for (std::int64_t i = 0; i < walk.count; ++i) {
    const auto [first, second, third] = walk.offsets(i).of;
    visit(first, second, third);
  }
}

}  // namespace

std::vector<double> unary(const op::Unary& unary, std::vector<double> values) {
  for (double& x : values) {
    if (unary.function == op::UnaryFunction::floor) {
      x = std::floor(x);
    } else if (unary.function == op::UnaryFunction::abs) {
      x = std::abs(x);
    } else {
      x = maths::with_functor(unary, [&](auto function) { return function(static_cast<float>(x)); });
    }
  }
  return values;
}

std::vector<double> binary(op::BinaryFunction function, const Shape& shape, Numbers a, Numbers b) {
  std::vector<double> y(element_count(shape));
  maths::with_functor(op::Binary{function}, [&](auto combine) {
    walk_over(shape, {row_major(shape), row_major(a.shape), row_major(b.shape)},
              [&](auto to, auto left, auto right) { y[to] = combine(a.values[left], b.values[right]); });
  });
  return y;
}

std::vector<double> sum(const Shape& shape, Numbers x) {
  std::vector<double> y(element_count(shape));
  walk_over(x.shape, {row_major(x.shape), row_major(shape)},
            [&](auto from, auto to, auto) { y[to] += x.values[from]; });
  return y;
}

std::vector<double> transpose(const Shape& shape, const std::vector<int>& axes, Numbers x) {
  std::vector<double> y(x.values.size());
  walk_over(shape, {row_major(shape), strides_of(Tensor{.shape = x.shape}, axes)},
            [&](auto to, auto from, auto) { y[to] = x.values[from]; });
  return y;
}

std::vector<double> resample(int axis, std::int64_t extent, const std::vector<Tap>& taps, Numbers x) {
  const auto [outer, length, inner] = around_axis(x.shape, axis);
  std::vector<double> y(outer * extent * inner);
  for (std::int64_t o = 0; o < outer; ++o) {
    for (const auto& [to, from, weight] : taps) {
      for (std::int64_t i = 0; i < inner; ++i) {
        y[(o * extent + to) * inner + i] += weight * x.values[(o * length + from) * inner + i];
      }
    }
  }
  return y;
}

std::vector<double> concat(int axis, const std::vector<Numbers>& parts) {
  std::vector<double> y;
  const std::int64_t outer = around_axis(parts.front().shape, axis).outer;
  for (std::int64_t o = 0; o < outer; ++o) {
    for (const Numbers& part : parts) {
      const std::int64_t length = std::ssize(part.values) / outer;
      y.insert(y.end(), part.values.begin() + o * length, part.values.begin() + (o + 1) * length);
    }
  }
  return y;
}

}  // namespace windlass::onnx::folding
