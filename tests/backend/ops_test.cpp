#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "backend/backends.hpp"
#include "backend/op_check.hpp"
#include "backend/windows.hpp"
#include "base/portable.hpp"

namespace windlass::testing {
namespace {

using op::BinaryFunction;
using op::UnaryFunction;
using ::testing::ElementsAre;

TEST_P(EveryBackend, PoolingOfAnyGeometry) {
  for (int seed = 0; seed < 36; ++seed) {
    OpCheck check(seed);
    op::Pool pool{static_cast<op::PoolKind>(seed % 3)};
    op::Window& window = pool.window;
    Shape input{check.pick(1, 3), check.pick(1, seed / 3 % 3 == 2 ? 9 : 80)};
    for (int axis = 0; axis <= seed / 3 % 3; ++axis) {
      const auto kernel = window.kernel.emplace_back(check.pick(1, 3));
      const auto stride = window.strides.emplace_back(check.pick(1, 3));
      const auto pad = window.pads_end.emplace_back(window.pads_begin.emplace_back(check.pick(0, kernel - 1)));
      const auto extent = input.emplace_back(kernel + check.pick(0, 5));
      window.dilations.push_back(1);
      const auto rounded_up = ceil_div(extent + 2 * pad - kernel, stride) + 1;
      pool.output_size.push_back(std::min(rounded_up, ceil_div(extent + pad, stride)));
    }
    SCOPED_TRACE(fmt::format("seed {}: {} by {}", seed, to_string(input), to_string(window.kernel)));
    check.expect_forward_and_backward(backend(), check.apply(pool, {check.variable(input)}));
  }
}

TEST_P(EveryBackend, PoolingSplitInsideASample) {
  OpCheck check;
  check.expect_forward_and_backward(
      backend(), check.apply(op::Pool{op::PoolKind::max, square(3, 2), {16, 16}}, {check.variable({2, 32, 32, 32})}));
}

TEST_P(EveryBackend, TheFirstOfEqualMaximaTakesTheGradient) {
  OpCheck check;
  const TensorId y =
      check.apply(op::Pool{op::PoolKind::max, square(2), {1, 1}}, {check.variable({1, 1, 2, 2}, {1, 3, 3, 3})});
  check.compile_training(backend(), y, {2})->run(check.arguments());
  EXPECT_THAT(check.gradients, ElementsAre(0, 1, 0, 0));
}

TEST_P(EveryBackend, TheSecondOfEqualOperandsTakesTheGradient) {
  OpCheck check;
  const TensorId y =
      check.apply(op::Binary{BinaryFunction::max}, {check.variable({2}, {1, 5}), check.variable({2}, {1, 4})});
  check.compile_training(backend(), y, {2, 2})->run(check.arguments());
  EXPECT_THAT(check.gradients, ElementsAre(0, 1, 1, 0));
}

TEST_P(EveryBackend, UnaryFunctions) {
  for (const op::Unary unary : {op::Unary{},
                                {UnaryFunction::relu, 0.1F},
                                {UnaryFunction::relu, -0.5F},
                                {UnaryFunction::sigmoid},
                                {UnaryFunction::tanh},
                                {UnaryFunction::scale, -3},
                                {UnaryFunction::square},
                                {UnaryFunction::inverse_sqrt, 1.5F},
                                {UnaryFunction::elu, 0.7F},
                                {UnaryFunction::exp},
                                {UnaryFunction::power, 3},
                                {UnaryFunction::abs},
                                {UnaryFunction::softplus}}) {
    SCOPED_TRACE(static_cast<int>(unary.function));
    OpCheck check;
    check.expect_forward_and_backward(backend(), check.apply(unary, {check.channels_last({2, 5, 3, 7})}));
  }
}

TEST_P(EveryBackend, UnaryFunctionsOfPositiveNumbers) {
  for (const op::Unary unary :
       {op::Unary{UnaryFunction::log}, {UnaryFunction::power, -0.75F}, {UnaryFunction::power, 0.3F}}) {
    OpCheck check;
    check.expect_forward_and_backward(backend(), check.apply(unary, {check.variable({3, 37}, 0.2F, 5)}));
  }
}

TEST_P(EveryBackend, TheReciprocalOfZeroIsZero) {
  const op::Unary reciprocal{UnaryFunction::reciprocal_or_zero};
  OpCheck smooth;
  smooth.expect_forward_and_backward(backend(), smooth.apply(reciprocal, {smooth.variable({37}, 1, 2)}));
  OpCheck at_zero;
  at_zero.expect_forward(backend(), at_zero.apply(reciprocal, {at_zero.variable({2}, {0, 4})}));
}

TEST_P(EveryBackend, BinaryFunctionsBroadcastAcrossLayouts) {
  for (int seed = 0; seed < 40; ++seed) {
    OpCheck check(seed);
    const Shape whole{check.pick(1, 3), check.pick(1, 20), check.pick(1, 4), check.pick(1, 9)};
    const auto operand = [&] {
      Shape shape = whole;
      for (auto& extent : shape) extent = check.pick(0, 3) == 0 ? 1 : extent;
      return check.pick(0, 1) == 0 ? check.variable(shape) : check.channels_last(shape);
    };
    SCOPED_TRACE(seed);
    check.expect_forward_and_backward(
        backend(), check.apply(op::Binary{static_cast<BinaryFunction>(seed % 6)}, {operand(), operand()}));
  }
}

TEST_P(EveryBackend, SumsAndCopiesOverAnyAxes) {
  const Shape whole{3, 17, 25, 41};
  for (int axes = 0; axes < 16; ++axes) {
    Shape reduced = whole;
    for (int axis = 0; axis < 4; ++axis) reduced[axis] = ((axes >> axis) & 1) != 0 ? 1 : whole[axis];
    SCOPED_TRACE(to_string(reduced));
    OpCheck check(axes);
    const TensorId x = axes % 3 == 0 ? check.channels_last(whole) : check.variable(whole);
    check.expect_forward_and_backward(backend(), check.apply(op::Copy{whole}, {check.apply(op::Sum{reduced}, {x})}));
  }
}

TEST_P(EveryBackend, ConcatAndSliceAlongEachAxis) {
  for (int axis = 0; axis < 4; ++axis) {
    SCOPED_TRACE(axis);
    OpCheck check(axis);
    const Shape wide{2, 3, 4, 5};
    Shape thin = wide;
    thin[axis] = 1;
    const TensorId twice = check.channels_last(wide);
    const TensorId joined = check.apply(op::Concat{axis}, {twice, check.variable(thin), check.variable(wide), twice});
    check.expect_forward_and_backward(backend(), check.apply(op::Slice{axis, 1, 2 * wide[axis] + 2}, {joined}));
  }
}

TEST_P(EveryBackend, SlicesOfOneTensorMayOverlapOrLeaveGaps) {
  OpCheck check;
  const TensorId x = check.channels_last({2, 9, 4, 3});
  std::vector<TensorId> parts;
  for (const op::Slice slice : {op::Slice{1, 5, 7}, {1, 0, 2}, {1, 1, 6}, {2, 1, 3}, {1, 2, 4}}) {
    const TensorId part = check.apply(slice, {x});
    parts.push_back(check.apply(op::Reshape{{2, check.graph[part].count() / 2}}, {part}));
  }
  check.expect_forward_and_backward(backend(), check.apply(op::Concat{1}, parts));
}

TEST_P(EveryBackend, EveryTranspositionInEitherLayout) {
  op::Transpose transpose{{0, 1, 2, 3}};
  for (int seed = 0; seed < 24; ++seed, std::ranges::next_permutation(transpose.axes)) {
    OpCheck check(seed);
    const Shape shape{3, 3, 2, 5};
    const TensorId x = check.pick(0, 1) == 0 ? check.variable(shape) : check.channels_last(shape);
    check.expect_forward_and_backward(backend(), check.apply(transpose, {x}));
  }
}

TEST_P(EveryBackend, GatherAlongEachAxisWithRepeatedIndices) {
  for (int axis = 0; axis < 3; ++axis) {
    OpCheck check(axis);
    const Shape shape{5, 4, 19};
    const TensorId table = check.channels_last(shape);
    check.expect_forward_and_backward(backend(),
                                      check.apply(op::Gather{axis}, {table, check.integers({3, 4}, shape[axis])}));
  }
}

TEST_P(EveryBackend, AnIndexOutsideTheTableGathersNaN) {
  OpCheck check;
  const TensorId y =
      check.apply(op::Gather{}, {check.variable({2}, {5, 6}), check.graph.constant({4}, {-1, 1, 2, NAN})});
  const auto program = backend().compile(plan_inference(check.graph, {y}));
  program->run(check.arguments());
  const auto rows = program->result(0);
  const auto nan = ::testing::IsNan();
  EXPECT_THAT(std::vector(rows.begin(), rows.end()), ElementsAre(nan, 6, nan, nan));
}

TEST_P(EveryBackend, TopValuesAndTheirIndicesWithTies) {
  for (int axis = 0; axis < 3; ++axis) {
    OpCheck check(axis);
    for (const TensorId y : check.graph.apply_all(op::TopK{axis, axis + 1}, {check.integers({4, 9, 6}, 5)}, "top")) {
      check.expect_forward(backend(), y);
    }
  }
}

TEST_P(EveryBackend, LocalResponseNormalisationOfAnyWidth) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    OpCheck check(seed);
    const Shape shape = seed == 0 ? Shape{3, 4} : Shape{check.pick(1, 3), check.pick(1, 70), check.pick(1, 12), 9};
    const op::Lrn lrn{seed % 6, 0.3F, seed % 2 == 0 ? 0.75F : 0.6F, 1.5F};
    check.expect_forward_and_backward(backend(), check.apply(lrn, {check.variable(shape, -3, 3)}));
  }
}

TEST_P(EveryBackend, TransposedConvolution) {
  for (int seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    OpCheck check(seed);
    const std::int64_t groups = seed % 2 + 1;
    const std::int64_t stride = seed / 2 % 2 + 1;
    const std::int64_t width = seed < 4 ? 3 : 17;
    const op::ConvInputGrad up{square(stride + 2, stride, 1), groups, {2, groups * width, 5 * stride, 4 * stride}};
    const TensorId x = check.variable({2, groups * 16, 5, 4});
    check.expect_forward_and_backward(
        backend(), check.apply(up, {x, check.variable({groups * 16, width, stride + 2, stride + 2})}));
  }
}

TEST_P(EveryBackend, ReshapeFollowsRowMajorOrderInEitherLayout) {
  OpCheck check;
  check.expect_forward_and_backward(backend(), check.apply(op::Reshape{{2, 60}}, {check.channels_last({2, 3, 4, 5})}));
}

TEST_P(EveryBackend, BatchNormWithEveryCombinationOfFusedSteps) {
  const std::array shapes{Shape{7, 5}, Shape{3, 20, 9}, Shape{2, 130, 3, 2}, Shape{2, 3, 4, 3, 5}, Shape{4, 16, 9, 9}};
  for (int steps = 0; steps < 16; ++steps) {
    SCOPED_TRACE(steps);
    OpCheck check(steps);
    const Shape& shape = shapes.at(steps % shapes.size());
    const auto outputs = check.graph.apply_all(op::BatchNorm{}, {check.variable(shape)}, "norm");
    check.graph.apply_all(op::Blend{0.9F, 0.1F}, {check.running({shape[1]}), outputs[1]}, "mean");
    check.graph.apply_all(op::Blend{0.5F, 2}, {check.running({shape[1]}), outputs[2]}, "variance");
    TensorId y = outputs[0];
    if ((steps & 1) != 0)
      y = per_channel(check.graph, BinaryFunction::multiply, y, check.variable({shape[1]}), "scale");
    if ((steps & 2) != 0) y = per_channel(check.graph, BinaryFunction::add, y, check.variable({shape[1]}), "shift");
    if ((steps & 4) != 0) y = check.apply(op::Binary{}, {check.variable(shape), y});
    if ((steps & 8) != 0) y = check.apply(op::Unary{}, {y});
    check.expect_forward_and_backward(backend(), y);
  }
}

TEST_P(EveryBackend, BatchNormOfManyValuesFarFromZero) {
  OpCheck check;
  check.expect_forward_and_backward(backend(), check.apply(op::BatchNorm{}, {check.variable({5, 6, 45, 45}, 99, 101)}));
  OpCheck for_cudnn;  // which declines 6 channels
  for_cudnn.expect_forward(backend(), for_cudnn.apply(op::BatchNorm{}, {for_cudnn.variable({5, 8, 45, 45}, 99, 101)}));
}

TEST_P(EveryBackend, NormalisingByStoredStatistics) {
  OpCheck check;
  const TensorId x = check.channels_last({2, 11, 3, 3});
  const TensorId mean = check.running({11});
  check.expect_forward_and_backward(backend(), normalize_by(check.graph, x, mean, check.running({11}), 1e-3F, "norm"));
}

TEST_P(EveryBackend, DropoutHasOneMaskInEitherLayout) {
  for (const bool channels_last : {false, true}) {
    OpCheck check;
    const Shape shape{3, 19, 4, 5};
    const TensorId x = channels_last ? check.channels_last(shape) : check.variable(shape);
    check.expect_forward_and_backward(backend(), check.apply(op::Dropout{0.3F, RandomKey{7}}, {x, check.positions(3)}));
  }
}

TEST_P(EveryBackend, PreprocessCropsSubtractsScalesAndMirrors) {
  for (int seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    OpCheck check(seed);
    const Shape raw{6, check.pick(1, 4), 9, 21};
    const Shape crop = check.pick(0, 2) == 0 ? Shape{} : Shape{6, 18};
    const op::Preprocess preprocess{crop, check.pick(0, 1) == 1, check.pick(0, 1) == 1, 0.25F, RandomKey{3}};
    const Shape mean = seed % 3 == 1 ? Shape{raw[1]} : Shape{raw[1], 9, 21};
    TensorId y = check.apply(preprocess, {check.integers(raw, 256, seed % 2 == 0 ? ElementType::u8 : ElementType::f32),
                                          check.positions(6), seed % 3 == 0 ? kAbsent : check.running(mean)});
    if (seed >= 12) y = check.apply(op::Pool{op::PoolKind::max, square(1), {6, 18}}, {y});
    check.expect_forward(backend(), y);
  }
}

TEST_P(EveryBackend, PreprocessTakesSamplesOfAnyRank) {
  for (const Shape& raw : {Shape{5}, Shape{5, 3}, Shape{5, 3, 4}, Shape{5, 3, 2, 3, 4}}) {
    OpCheck check;
    const TensorId mean = raw.size() > 1 ? check.running({3}) : kAbsent;
    check.expect_forward(backend(), check.apply(op::Preprocess{.scale = 2},
                                                {check.integers(raw, 256, ElementType::u8), check.positions(5), mean}));
  }
}

TEST_P(EveryBackend, SoftmaxAlongEachAxisOfLargeScores) {
  for (int axis = 0; axis < 3; ++axis) {
    OpCheck check(axis);
    check.expect_forward_and_backward(backend(), check.apply(op::Softmax{axis}, {check.variable({3, 11, 5}, 95, 105)}));
  }
}

TEST_P(EveryBackend, CrossEntropyAndHitsSkipIgnoredLabels) {
  for (const Shape& shape : {Shape{9, 10}, Shape{3, 4, 5, 2}, Shape{3, 300}}) {
    for (const op::Classes classes : {op::Classes{}, op::Classes{1, 2}}) {
      OpCheck check;
      const TensorId scores = shape.size() > 2 ? check.channels_last(shape) : check.variable(shape, -4, 4);
      const TensorId labels = check.integers({element_count(shape) / shape[1]}, shape[1]);
      for (const int k : {1, 3})
        check.expect_forward(backend(), check.apply(op::TopKHits{classes, k}, {scores, labels}));
      check.expect_forward_and_backward(backend(), check.apply(op::CrossEntropy{classes}, {scores, labels}));
    }
  }
}

TEST_P(EveryBackend, TiedScoresAreNoHit) {
  OpCheck check;
  const TensorId hits =
      check.apply(op::TopKHits{}, {check.variable({2, 2}, {1, 1, 2, 1}), check.graph.constant({2}, {0, 0})});
  const auto program = backend().compile(plan_inference(check.graph, {hits}));
  program->run(check.arguments());
  EXPECT_EQ(program->result(0)[0], 1);
}

TEST_P(EveryBackend, ABadLabelOrScoreMakesTheLossNaN) {
  for (const auto& [score, label] : {std::pair{1.0F, 2.0F}, {1.0F, -1.0F}, {1.0F, NAN}, {NAN, 1.0F}}) {
    OpCheck check;
    const TensorId loss =
        check.apply(op::CrossEntropy{}, {check.variable({1, 2}, {score, 0}), check.graph.constant({1}, {label})});
    const auto program = backend().compile(plan_inference(check.graph, {loss}));
    program->run(check.arguments());
    EXPECT_TRUE(std::isnan(program->result(0)[0])) << score << ", " << label;
  }
}

}  // namespace
}  // namespace windlass::testing
