#include "cuda/simulated_libraries.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "backend/cuda/kernels/array.hpp"
#include "base/fail.hpp"

namespace windlass::testing {
namespace {

using cuda::Array;

Array operand(void* address, bool half, std::int64_t alignment = cuda::kOperandAlignment) {
  expect(address != nullptr && reinterpret_cast<std::uintptr_t>(address) % alignment == 0, "an operand is aligned");
  return {address, half};
}

double factor(float value, Precision precision) {
  if (precision != Precision::tf32 || !std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & ~0x1fffU);
}

/// Steps through all indices of a shape; false after the last.
bool advance(Shape& index, const Shape& shape) {
  for (auto axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

/// Calls `visit(x, w, y)` with the offsets of every product of a convolution.
template <typename Visit>
void for_each_product(const cuda::Convolution& c, const Visit& visit) {
  expect(c.x.size() == 4 || c.x.size() == 5, "cuDNN convolves over 2 or 3 axes");
  const Shape x_strides = cuda::channels_last_strides(c.x);
  const Shape w_strides = cuda::channels_last_strides(c.w);
  const Shape y_strides = cuda::channels_last_strides(c.y);
  const std::int64_t filters_per_group = c.w[0] / (c.x[1] / c.w[1]);
  const Shape kernel(c.w.begin() + 2, c.w.end());
  Shape out(c.y.size());
  Shape tap(kernel.size());
  do {
    do {
      std::int64_t x = out[0] * x_strides[0] + out[1] / filters_per_group * c.w[1];
      std::int64_t w = out[1] * w_strides[0];
      std::int64_t y = out[0] * y_strides[0] + out[1];
      bool inside = true;
      for (std::size_t i = 0; i < tap.size(); ++i) {
        const std::int64_t place = out[i + 2] * c.strides[i] + tap[i] * c.dilations[i] - c.pads_begin[i];
        inside = inside && place >= 0 && place < c.x[i + 2];
        x += place * x_strides[i + 2];
        w += tap[i] * w_strides[i + 2];
        y += out[i + 2] * y_strides[i + 2];
      }
      for (std::int64_t channel = 0; inside && channel < c.w[1]; ++channel) visit(x + channel, w + channel, y);
    } while (advance(tap, kernel));
  } while (advance(out, c.y));
}

void store(Array to, std::int64_t i, double value, bool relu) {
  to.set(i, static_cast<float>(relu && value < 0 ? 0 : value));
}

}  // namespace

void compute(const cuda::Convolution& request, const cuda::Operands& operands) {
  const bool half = request.precision == Precision::bf16;
  const std::array arrays{operand(operands[0], half), operand(operands[1], half), operand(operands[2], half)};
  const std::size_t target = std::array{2, 0, 1}.at(static_cast<std::size_t>(request.pass));
  const std::size_t a = (target + 1) % 3;
  const std::size_t b = (target + 2) % 3;
  std::vector<double> sums(element_count(std::array{request.x, request.w, request.y}[target]));
  for_each_product(request, [&](auto... offsets) {
    const std::array at{offsets...};
    sums[at[target]] += factor(arrays[a][at[a]], request.precision) * factor(arrays[b][at[b]], request.precision);
  });
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    store(arrays[target], i, sums[i] + (request.bias ? operand(operands[3], false)[i % request.y[1]] : 0),
          request.relu);
  }
}

void compute(const cuda::Normalization& request, const cuda::Operands& operands) {
  const std::int64_t count = element_count(request.shape);
  const std::int64_t channels = request.shape[1];
  const auto whole = [&](int i) { return operand(operands.at(i), request.half); };
  const auto per_channel = [&](int i) { return operand(operands.at(i), false); };
  const Array x = whole(0);
  const Array y = whole(4);
  const double pixels = static_cast<double>(count) / static_cast<double>(channels);
  for (std::int64_t c = 0; c < channels; ++c) {
    const auto sum = [&](const auto& term) {
      double total = 0;
      for (std::int64_t i = c; i < count; i += channels) total += term(i);
      return total;
    };
    if (!request.backward) {
      const double mean = sum([&](auto i) { return x[i]; }) / pixels;
      const double variance = sum([&](auto i) { return (x[i] - mean) * (x[i] - mean); }) / pixels;
      store(per_channel(2), c, mean, false);
      store(per_channel(3), c, 1 / std::sqrt(variance + request.epsilon), false);
    }
    const double scale = per_channel(1)[c];
    const double mean = per_channel(2)[c];
    const double inverse = per_channel(3)[c];
    const auto normalized = [&](std::int64_t i) { return (x[i] - mean) * inverse; };
    if (request.backward) {
      const double dshift = sum([&](auto i) { return y[i]; });
      const double dscale = sum([&](auto i) { return y[i] * normalized(i); });
      store(per_channel(5), c, dshift, false);
      store(per_channel(6), c, dscale, false);
      for (std::int64_t i = c; i < count; i += channels) {
        store(whole(7), i, scale * inverse * (y[i] - (dshift + normalized(i) * dscale) / pixels), false);
      }
      continue;
    }
    for (std::int64_t i = c; i < count; i += channels) {
      store(y, i, normalized(i) * scale + per_channel(5)[c] + (request.addend ? whole(6)[i] : 0), request.relu);
    }
  }
}

void compute(const cuda::MatrixProduct& request, const cuda::Operands& operands) {
  const auto& [precision, a, b, d, batches, alignment, bias, relu] = request;
  const std::int64_t depth = a.transposed ? a.rows : a.columns;
  expect(d.rows == (a.transposed ? a.columns : a.rows) && d.columns == (b.transposed ? b.rows : b.columns) &&
             depth == (b.transposed ? b.columns : b.rows) && !d.transposed,
         "the matrices' sizes match");
  expect(a.half == b.half && (a.half || !d.half), "cuBLASLt has this mix of types");
  const auto index = [](const auto& m, std::int64_t batch, std::int64_t row, std::int64_t column) {
    return batch * m.batch_stride + (m.transposed ? column + row * m.rows : row + column * m.rows);
  };
  const Array left = operand(operands[0], a.half, alignment);
  const Array right = operand(operands[1], b.half, alignment);
  Shape at(3);
  do {
    double sum = bias ? operand(operands[3], d.half)[at[1]] : 0;
    for (std::int64_t k = 0; k < depth; ++k) {
      sum += factor(left[index(a, at[0], at[1], k)], precision) * factor(right[index(b, at[0], k, at[2])], precision);
    }
    store(operand(operands[2], d.half, alignment), index(d, at[0], at[1], at[2]), sum, relu);
  } while (advance(at, {batches, d.rows, d.columns}));
}

}  // namespace windlass::testing
