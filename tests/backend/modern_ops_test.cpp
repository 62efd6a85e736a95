#include <gmock/gmock.h>

#include <cmath>

#include "backend/backends.hpp"
#include "backend/op_check.hpp"
#include "backend/smooth.hpp"
#include "graph/resampling.hpp"

namespace windlass::testing {
namespace {

using op::BinaryFunction;
using enum op::UnaryFunction;

TEST(Smooth, TheExponentialIsCloseOverItsWholeRange) {
  for (int i = -86000; i < 88700; i += 7) {
    const float x = static_cast<float>(i) / 1000;
    ASSERT_NEAR(maths::exponential(x) / std::exp(double{x}), 1, 3e-7) << x;
  }
  EXPECT_EQ(maths::exponential(-INFINITY), 0);
  EXPECT_EQ(maths::exponential(100), INFINITY);
  EXPECT_TRUE(std::isnan(maths::exponential(NAN)));
}

TEST_P(EveryBackend, ActivationsOverAWideRange) {
  for (const op::Unary unary :
       {op::Unary{gelu}, {gelu_tanh}, {silu}, {hard_swish}, {clip, -1, 2}, {erf}, {sin}, {cos}}) {
    SCOPED_TRACE(static_cast<int>(unary.function));
    OpCheck check;
    check.expect_forward_and_backward(backend(), check.apply(unary, {check.variable({3, 67}, -6, 6)}));
  }
  OpCheck check;
  check.expect_forward(backend(), check.apply(op::Unary{floor}, {check.variable({37}, -5, 5)}));
  check.expect_forward_and_backward(backend(), check.apply(op::Unary{sqrt}, {check.variable({37}, 0.2F, 5)}));
}

TEST_P(EveryBackend, QuotientsAndPowersBroadcast) {
  for (const BinaryFunction function : {BinaryFunction::divide, BinaryFunction::power}) {
    OpCheck check;
    const TensorId a = check.variable({3, 1, 19}, 0.5F, 2);
    check.expect_forward_and_backward(backend(),
                                      check.apply(op::Binary{function}, {a, check.variable({3, 4, 1}, 0.5F, 2)}));
  }
}

TEST_P(EveryBackend, AMaskKeepsNaNFromValuesAndGradients) {
  OpCheck check;
  const TensorId x = check.variable({3}, {NAN, 2, INFINITY});
  const TensorId y = check.apply(op::Binary{BinaryFunction::masked}, {x, check.graph.constant({3}, {0, 5, 0})});
  check.expect_forward(backend(), y);
  check.compile_training(backend(), y, {NAN, 2, 2})->run(check.arguments());
  EXPECT_THAT(check.gradients, ::testing::ElementsAre(0, 1, 0));
}

TEST_P(EveryBackend, ResamplingAlongEachAxisInEitherLayout) {
  for (int seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    OpCheck check(seed);
    const Shape shape{4, check.pick(1, 20), check.pick(1, 5), 7};
    const int axis = seed % 4;
    const std::int64_t extent = check.pick(1, 9);
    std::vector<Tap> taps(check.pick(1, 12));
    for (Tap& tap : taps) {
      tap = {check.pick(0, extent - 1), check.pick(0, shape[axis] - 1), static_cast<float>(check.pick(1, 8)) / 4};
    }
    const TensorId x = seed < 8 ? check.channels_last(shape) : check.variable(shape);
    check.expect_forward_and_backward(backend(), resample(check.graph, x, axis, extent, taps, "resample"));
  }
}

TEST_P(EveryBackend, GroupNormWithEveryCombinationOfFusedSteps) {
  const std::array shapes{Shape{7, 36}, Shape{3, 24, 9}, Shape{2, 12, 19, 17}, Shape{4, 12, 4, 3, 5},
                          Shape{1, 132, 2, 2}};
  for (int steps = 0; steps < 16; ++steps) {
    SCOPED_TRACE(steps);
    OpCheck check(steps);
    const Shape& shape = shapes.at(steps % shapes.size());
    const std::int64_t groups = std::array{1, 3, 4}.at(steps % 3);
    TensorId y = check.apply(op::GroupNorm{groups}, {check.variable(shape, 4, 6)});
    if ((steps & 1) != 0)
      y = per_channel(check.graph, BinaryFunction::multiply, y, check.variable({shape[1]}), "scale");
    if ((steps & 2) != 0) y = per_channel(check.graph, BinaryFunction::add, y, check.variable({shape[1]}), "shift");
    if (steps >= 4)
      y = check.apply(std::array{op::Unary{silu}, op::Unary{}, op::Unary{relu, 0.2F}}.at(steps / 4 - 1), {y});
    check.expect_forward_and_backward(backend(), y);
  }
}

/// A window over `input`'s spatial axes, which this appends.
op::Window any_window(OpCheck& check, int axes, std::int64_t most_stride, Shape& input) {
  op::Window window{.dilations = Shape(axes, 1)};
  for (int axis = 0; axis < axes; ++axis) {
    const auto kernel = window.kernel.emplace_back(most_stride == 1 && axis > 0 ? 3 : check.pick(1, 4));
    window.strides.push_back(check.pick(1, most_stride));
    window.pads_begin.push_back(check.pick(0, kernel - 1));
    window.pads_end.push_back(check.pick(0, kernel - 1));
    input.push_back(kernel + check.pick(0, 3));
  }
  return window;
}

TEST_P(EveryBackend, DepthwiseConvolutionsOfAnyGeometry) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    OpCheck check(seed);
    Shape shape{check.pick(1, 4), seed % 3 == 2 ? 11 : check.pick(2, 130)};
    const op::Window window = any_window(check, seed % 3 + 1, 2, shape);
    const TensorId x = check.channels_last(shape);
    TensorId y = convolve(check, x, shape[1], window, seed % 2 == 0, shape[1]);
    if (seed >= 6)
      y = check.apply(op::Binary{},
                      {check.apply(op::Unary{}, {y}), convolve(check, x, shape[1], window, false, shape[1])});
    check.expect_forward_and_backward(backend(), y);
  }
}

TEST_P(EveryBackend, VolumesWideEnoughForTheFastKernels) {
  for (int seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    OpCheck check(seed);
    Shape shape{seed % 3 + 1, seed == 0 ? 3 : check.pick(16, 19)};
    const op::Window window = any_window(check, 3, seed < 4 ? 1 : 2, shape);
    const TensorId x = check.channels_last(shape);
    TensorId y = convolve(check, x, 17, window);
    if (seed % 2 == 1) y = check.apply(op::Binary{}, {y, convolve(check, x, 17, window, false)});
    check.expect_forward_and_backward(backend(), y);
  }
}

TEST_P(EveryBackend, ProductsWithManyRowsOrManyMatrices) {
  OpCheck tall;
  const TensorId y =
      tall.apply(op::MatMul{false, true}, {tall.variable({520, 260}), tall.variable({19, 260}), tall.variable({19})});
  tall.expect_forward(backend(), tall.apply(op::Unary{}, {y}));
  for (const bool transposed : {false, true}) {
    OpCheck check;
    const TensorId b = check.variable(transposed ? Shape{3, 21, 50} : Shape{3, 50, 21});
    check.expect_forward_and_backward(backend(),
                                      check.apply(op::MatMul{false, transposed}, {check.variable({3, 101, 50}), b}));
  }
}

TEST_P(EveryBackend, ProductsOfMoreTermsThanArePackedAtOnce) {
  for (const bool transposed : {false, true}) {
    OpCheck check;
    const TensorId a = check.variable(transposed ? Shape{530, 50} : Shape{1, 50, 530});
    const TensorId b = check.variable(transposed ? Shape{530, 515} : Shape{1, 515, 530});
    const TensorId y = check.apply(op::MatMul{transposed, !transposed}, {a, b, check.variable({515})});
    check.expect_forward(backend(), check.apply(op::Unary{}, {y}));
  }
}

TEST_P(EveryBackend, SumsOverPixelsAndSoftmaxAlongLongRows) {
  OpCheck check;
  check.expect_forward_and_backward(backend(),
                                    check.apply(op::Sum{{3, 109, 1, 1}}, {check.channels_last({3, 109, 9, 8})}));
  OpCheck rows;
  rows.expect_forward_and_backward(backend(), rows.apply(op::Softmax{1}, {rows.variable({5, 37}, 90, 110)}));
}

}  // namespace
}  // namespace windlass::testing
