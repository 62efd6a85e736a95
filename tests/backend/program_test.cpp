// What a back end promises beyond single ops.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "backend/backends.hpp"
#include "backend/op_check.hpp"
#include "backend/windows.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;

TensorId three_layers(OpCheck& check) {
  TensorId x = check.integers({4, 6}, 3);
  for (int layer = 0; layer < 3; ++layer) {
    x = check.apply(op::MatMul{false, true}, {x, check.variable({6, 6}), check.variable({6})});
    x = check.apply(op::Unary{op::UnaryFunction::tanh}, {x});
  }
  return x;
}

TEST_P(EveryBackend, AccumulatingAddsToTheGradients) {
  OpCheck check;
  const auto program = check.compile_training(backend(), three_layers(check), std::vector<float>(24, 1));
  RunArguments arguments = check.arguments();
  program->run(arguments);
  std::vector<float> doubled = check.gradients;
  for (float& gradient : doubled) gradient *= 2;
  arguments.accumulate = true;
  program->run(arguments);
  EXPECT_EQ(check.gradients, doubled);
}

TEST_P(EveryBackend, FinishedGradientsAreFinalAndTheirWeightsFree) {
  OpCheck check;
  const auto program = check.compile_training(backend(), three_layers(check), std::vector<float>(24, 1));
  program->run(check.arguments());
  const auto expected = std::exchange(check.gradients, {});

  std::vector<std::int64_t> offsets;
  RunArguments arguments = check.arguments();
  arguments.on_gradients_finished = [&](std::int64_t from) {
    offsets.push_back(from);
    EXPECT_TRUE(std::equal(expected.begin() + from, expected.end(), check.gradients.begin() + from));
    std::fill(check.weights.begin() + from, check.weights.end(), NAN);
  };
  program->run(arguments);
  ASSERT_FALSE(offsets.empty());
  EXPECT_TRUE(std::ranges::is_sorted(offsets, std::greater()));
  EXPECT_EQ(offsets.back(), 0);
}

TEST_P(EveryBackend, UnusedAndDetachedParametersGetZeroGradients) {
  OpCheck check;
  check.variable({2});
  const TensorId detached = check.apply(op::Reshape{{1}, true}, {check.variable({1}, std::vector<float>{3})});
  const TensorId y = check.apply(op::Binary{op::BinaryFunction::multiply}, {detached, check.variable({1})});
  check.compile_training(backend(), y, {2})->run(check.arguments());
  EXPECT_THAT(check.gradients, ElementsAre(0, 0, 0, 3));
}

/// Random wiring exercises sharing, fan-out, fusion, layouts and the reuse of memory together.
TEST_P(EveryBackend, RandomGraphs) {
  const Shape shape{2, 5, 4, 4};
  // In tensors this small, one value that rounding moves across a ReLU's kink can outweigh the rest of a gradient.
  const op::Unary activation{backend().precision() == Precision::fp32 ? op::UnaryFunction::relu
                                                                      : op::UnaryFunction::tanh};
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    OpCheck check(seed);
    const TensorId shared_filters = check.variable({5, 5, 3, 3}, -0.3F, 0.3F);
    const TensorId shared_scale = check.variable({5}, 0.5F, 1.5F);
    std::vector<TensorId> made{check.variable(shape), check.variable(shape)};
    const auto any = [&] { return made[check.pick(0, std::ssize(made) - 1)]; };
    const auto next = [&](TensorId x) {
      switch (check.pick(0, 7)) {
        case 0:
          return check.apply(op::Conv{square(3, 1, 1)}, {x, shared_filters});
        case 1:
          return check.apply(activation, {check.apply(op::BatchNorm{0.1F}, {x})});
        case 2:
          return check.apply(op::BatchNorm{0.1F}, {x});
        case 3:
          return per_channel(check.graph, op::BinaryFunction::multiply, x, shared_scale, "scale");
        case 4:
          return check.apply(op::Unary{op::UnaryFunction::tanh}, {x});
        case 5:
          return check.apply(op::Reshape{shape}, {check.apply(op::Reshape{{10, 16}}, {x})});
        case 6:
          return check.apply(op::Binary{op::BinaryFunction::multiply}, {x, any()});
        default:
          return check.apply(op::Binary{}, {any(), x});
      }
    };
    for (int i = 0; i < 10; ++i) made.push_back(next(made.back()));
    check.expect_forward_and_backward(backend(), made.back());
  }
}

}  // namespace
}  // namespace windlass::testing
