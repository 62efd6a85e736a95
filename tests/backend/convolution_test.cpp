#include <fmt/format.h>

#include "backend/backends.hpp"
#include "backend/op_check.hpp"
#include "backend/windows.hpp"

namespace windlass::testing {
namespace {

TensorId convolve(OpCheck& check, TensorId x, std::int64_t filters, const op::Window& window, bool bias = true,
                  std::int64_t groups = 1) {
  Shape weights{filters, check.graph[x].shape[1] / groups};
  weights.insert(weights.end(), window.kernel.begin(), window.kernel.end());
  const TensorId w = check.variable(weights);
  return check.apply(op::Conv{window, groups}, {x, w, bias ? check.variable({filters}) : kAbsent});
}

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

TEST_P(EveryBackend, ConvolutionWithReluAndTwoConsumers) {
  OpCheck check;
  const TensorId x = check.channels_last({3, 16, 8, 8});
  const TensorId left = check.apply(op::Unary{}, {convolve(check, x, 16, square(3, 1, 1))});
  const TensorId right = convolve(check, x, 16, square(1));
  check.expect_forward_and_backward(backend(),
                                    check.apply(op::Binary{}, {check.apply(op::Binary{}, {left, right}), x}));
}

TEST_P(EveryBackend, ResidualBlockWithProjection) {
  OpCheck check;
  const auto normalised = [&](TensorId x) {
    const TensorId plain = check.apply(op::BatchNorm{}, {x});
    const TensorId scaled =
        per_channel(check.graph, op::BinaryFunction::multiply, plain, check.variable({12}), "scale");
    return per_channel(check.graph, op::BinaryFunction::add, scaled, check.variable({12}), "shift");
  };
  const TensorId x = check.channels_last({2, 6, 7, 7});
  const TensorId inner = check.apply(op::Unary{}, {normalised(convolve(check, x, 12, square(3, 2, 1), false))});
  const TensorId body = normalised(convolve(check, inner, 12, square(3, 1, 1), false));
  const TensorId skip = normalised(convolve(check, x, 12, square(1, 2), false));
  check.expect_forward_and_backward(backend(), check.apply(op::Unary{}, {check.apply(op::Binary{}, {body, skip})}));
}

TEST_P(EveryBackend, MatrixProductsOfAnyArrangement) {
  for (int seed = 0; seed < 24; ++seed) {
    OpCheck check(seed);
    const op::MatMul matmul{(seed & 1) != 0, (seed & 2) != 0};
    const auto m = check.pick(1, 20);
    const auto n = check.pick(1, 70);
    const auto k = check.pick(1, 70);
    Shape a = matmul.transpose_a ? Shape{k, m} : Shape{m, k};
    Shape b = matmul.transpose_b ? Shape{n, k} : Shape{k, n};
    if (seed >= 16) {
      a.insert(a.begin(), 3);
      b.insert(b.begin(), seed >= 20 ? 1 : 3);
    }
    SCOPED_TRACE(fmt::format("seed {}: {} by {}", seed, to_string(a), to_string(b)));
    TensorId y =
        check.apply(matmul, {check.variable(a), check.variable(b), (seed & 4) != 0 ? check.variable({n}) : kAbsent});
    if ((seed & 8) != 0) y = check.apply(op::Unary{}, {y});
    check.expect_forward_and_backward(backend(), y);
  }
}

}  // namespace
}  // namespace windlass::testing
