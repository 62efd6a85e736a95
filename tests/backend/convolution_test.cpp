#include <fmt/format.h>

#include <cmath>

#include "backend/backends.hpp"
#include "backend/op_check.hpp"
#include "backend/windows.hpp"

namespace windlass::testing {
namespace {

TEST_P(EveryBackend, ConvolutionOfAnyGeometry) {
  for (int seed = 0; seed < 24; ++seed) {
    OpCheck check(seed);
    const auto groups = check.pick(1, 3);
    Shape input{check.pick(1, 3), groups * check.pick(1, 5)};
    op::Window window;
    for (int axis = 0; axis <= seed % 3; ++axis) {
      const auto kernel = window.kernel.emplace_back(check.pick(1, 3));
      const auto dilation = window.dilations.emplace_back(check.pick(1, 2));
      window.strides.push_back(check.pick(1, 3));
      window.pads_begin.push_back(check.pick(0, 2));
      window.pads_end.push_back(check.pick(0, 2));
      input.push_back(dilation * (kernel - 1) + check.pick(1, 4));
    }
    SCOPED_TRACE(fmt::format("seed {}: {} by {}", seed, to_string(input), to_string(window.kernel)));
    const TensorId x = check.variable(input);
    check.expect_forward_and_backward(backend(),
                                      convolve(check, x, groups * check.pick(1, 7), window, seed % 2 == 0, groups));
  }
}

TEST_P(EveryBackend, ConvolutionReluAndMaxPoolOnAnImage) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    OpCheck check(seed);
    const auto kernel = check.pick(2, 7);
    const TensorId x = check.integers({check.pick(1, 6), check.pick(1, 5), 23, 25}, 8);
    TensorId y = convolve(check, x, check.pick(1, 20), square(kernel, check.pick(1, 2), kernel / 2));
    if (seed % 2 == 0) y = check.apply(op::Unary{}, {y});
    const auto pad = check.pick(0, 1);
    const Shape pooled{(check.graph[y].shape[2] + pad) / 2, (check.graph[y].shape[3] + pad) / 2};
    check.expect_forward_and_backward(
        backend(), check.apply(op::Pool{op::PoolKind::max, square(check.pick(2, 3), 2, pad), pooled}, {y}));
  }
}

TEST_P(EveryBackend, ConvolutionWithReluAndTwoConsumers) {
  OpCheck check;
  const TensorId x = check.channels_last({3, 16, 8, 8});
  const TensorId left = check.apply(op::Unary{}, {convolve(check, x, 16, square(3, 1, 1))});
  const TensorId right = convolve(check, x, 16, square(1));
  check.expect_forward_and_backward(backend(),
                                    check.apply(op::Binary{}, {check.apply(op::Binary{}, {left, right}), x}));
}

TEST_P(EveryBackend, WidePointwiseConvolution) {
  OpCheck check;
  check.expect_forward_and_backward(backend(), convolve(check, check.channels_last({3, 139, 9, 11}), 101, square(1)));
}

TensorId normalised(OpCheck& check, TensorId x) {
  const Shape channels{check.graph[x].shape[1]};
  const TensorId plain = check.apply(op::BatchNorm{}, {x});
  const TensorId scaled =
      per_channel(check.graph, op::BinaryFunction::multiply, plain, check.variable(channels), "scale");
  return per_channel(check.graph, op::BinaryFunction::add, scaled, check.variable(channels), "shift");
}

TEST_P(EveryBackend, ResidualBlockWithProjection) {
  OpCheck check;
  const TensorId x = check.channels_last({2, 6, 7, 7});
  const TensorId inner = check.apply(op::Unary{}, {normalised(check, convolve(check, x, 12, square(3, 2, 1), false))});
  const TensorId body = normalised(check, convolve(check, inner, 12, square(3, 1, 1), false));
  const TensorId skip = normalised(check, convolve(check, x, 12, square(1, 2), false));
  check.expect_forward_and_backward(backend(), check.apply(op::Unary{}, {check.apply(op::Binary{}, {body, skip})}));
}

/// cuDNN normalises bf16 only in multiples of 8 channels, and adds only before a ReLU.
TEST_P(EveryBackend, ResidualBlocksThatCudnnTakes) {
  OpCheck check;
  const auto layer = [&](TensorId x) { return normalised(check, convolve(check, x, 16, square(3, 1, 1), false)); };
  const auto relu = [&](TensorId x) { return check.apply(op::Unary{}, {x}); };
  TensorId y = layer(check.channels_last({2, 8, 5, 5}));
  y = relu(check.apply(op::Binary{}, {layer(relu(layer(y))), y}));
  check.expect_forward_and_backward(backend(), check.apply(op::Binary{}, {layer(y), y}));
  expect_no_fallback_kernels();
}

TEST_P(EveryBackend, MatrixProductsOfAnyArrangement) {
  for (int seed = 0; seed < 24; ++seed) {
    OpCheck check(seed);
    const op::MatMul matmul{(seed & 1) != 0, (seed & 2) != 0};
    const auto m = check.pick(1, 20);
    const auto n = check.pick(1, 70);
    const bool rectified = (seed & 8) != 0;
    const auto k = check.pick(1, 70) | (rectified ? 1 : 0);
    Shape a = matmul.transpose_a ? Shape{k, m} : Shape{m, k};
    Shape b = matmul.transpose_b ? Shape{n, k} : Shape{k, n};
    if (seed >= 16) {
      a.insert(a.begin(), 3);
      b.insert(b.begin(), seed >= 20 ? 1 : 3);
    }
    SCOPED_TRACE(fmt::format("seed {}: {} by {}", seed, to_string(a), to_string(b)));
    TensorId y =
        check.apply(matmul, {check.variable(a), check.variable(b), (seed & 4) != 0 ? check.variable({n}) : kAbsent});
    if (rectified) {
      y = check.apply(op::Unary{}, {y});
      // An odd number of products of odd eighths is exact in bf16 near zero, and never zero. Among so few outputs, one
      // that was rounded across the kink would spoil a gradient.
      for (float& value : check.weights) value = (std::floor(4 * value) + 0.5F) / 4;
    }
    check.expect_forward_and_backward(backend(), y);
  }
}

TEST_P(EveryBackend, MoreMatrixProductsThanAGpusGridHolds) {
  OpCheck check;
  check.expect_forward(backend(),
                       check.apply(op::MatMul{}, {check.variable({65537, 1, 2}), check.variable({65537, 2, 1})}));
}

TEST_P(EveryBackend, DenseLayersOfManyShapes) {
  for (int seed = 0; seed < 10; ++seed) {
    OpCheck check(seed);
    const Shape x{seed == 0 ? 130 : check.pick(1, 40), seed == 0 ? 540 : check.pick(64, 200)};
    const auto outputs = seed == 0 ? 17 : check.pick(64, 200);
    const op::MatMul matmul{false, seed % 3 != 2};
    const Shape w = matmul.transpose_b ? Shape{outputs, x[1]} : Shape{x[1], outputs};
    SCOPED_TRACE(fmt::format("seed {}: {} by {}", seed, to_string(x), to_string(w)));
    TensorId y = check.apply(
        matmul, {check.variable(x), check.variable(w), seed % 4 != 1 ? check.variable({outputs}) : kAbsent});
    if (seed % 2 == 0) y = check.apply(op::Unary{}, {y});
    check.expect_forward_and_backward(backend(), y);
  }
}

}  // namespace
}  // namespace windlass::testing
