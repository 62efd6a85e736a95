#include "graph/plan.hpp"

#include <gmock/gmock.h>

#include <string>

#include "backend/windows.hpp"
#include "windlass/error.hpp"

namespace windlass {
namespace {

using op::BinaryFunction;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::square;
using ::testing::ThrowsMessage;

std::vector<std::string> op_names(const Plan& plan) {
  std::vector<std::string> names;
  names.reserve(plan.graph.nodes.size());
  for (const Node& node : plan.graph.nodes) names.emplace_back(op_name(node.op));
  return names;
}

class Planning : public ::testing::Test {
 public:
  TensorId parameter(const Shape& shape) {
    return graph.parameter(parameters.add({std::to_string(parameters.all().size()), shape}));
  }
  TensorId apply(const Op& op, const std::vector<TensorId>& inputs) { return graph.apply(op, inputs, "layer"); }

  void expect_refusal(const Op& op, const std::vector<Shape>& shapes, const std::string& cause) {
    std::vector<TensorId> inputs;
    inputs.reserve(shapes.size());
    for (const Shape& shape : shapes) inputs.push_back(parameter(shape));
    EXPECT_THAT([&] { apply(op, inputs); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  }

  Graph graph;
  ParameterTable parameters;
};

TEST_F(Planning, ABatchNormTakesInItsScaleShiftAddAndRelu) {
  const TensorId x = graph.feed("x", {4, 8});
  TensorId y = per_channel(graph, BinaryFunction::multiply, apply(op::BatchNorm{}, {x}), parameter({8}), "scale");
  y = per_channel(graph, BinaryFunction::add, y, parameter({8}), "shift");
  y = apply(op::Unary{}, {apply(op::Binary{}, {x, y})});
  EXPECT_THAT(op_names(plan_inference(graph, {y})), ElementsAre("BatchNorm"));
}

TEST_F(Planning, AResultIsNotFusedAway) {
  const TensorId product = apply(op::MatMul{}, {graph.feed("x", {4, 8}), parameter({8, 8})});
  const TensorId y = apply(op::Unary{}, {product});
  EXPECT_THAT(op_names(plan_inference(graph, {y})), ElementsAre("MatMul"));
  EXPECT_THAT(op_names(plan_inference(graph, {y, product})), ElementsAre("MatMul", "Unary"));
}

TEST_F(Planning, GradientsAreWrittenInPlaceAndFinishFromTheEnd) {
  const TensorId hidden = apply(op::MatMul{}, {graph.feed("x", {1, 3}), parameter({3, 4})});
  const TensorId loss = apply(op::MatMul{}, {hidden, parameter({4, 1})});
  const Plan plan = plan_training(graph, {loss}, {loss}, parameters);
  EXPECT_THAT(op_names(plan), ElementsAre("MatMul", "MatMul", "MatMul", "MatMul", "MatMul"));
  EXPECT_THAT(plan.finished_from, ElementsAre(16, 16, 16, 12, 0));
}

TEST_F(Planning, ALongChainNeedsOnlyTwoTensorsOfMemory) {
  TensorId x = graph.feed("x", {64, 64});
  for (int i = 0; i < 50; ++i)
    x = apply(op::Unary{op::UnaryFunction::tanh}, {apply(op::MatMul{}, {x, parameter({64, 64})})});
  EXPECT_EQ(plan_inference(graph, {x}).workspace_bytes, 2 * graph[x].bytes());
}

TEST_F(Planning, CountsTheFlopsOfAConvolution) {
  apply(op::Conv{square(5), 2}, {parameter({3, 4, 12, 12}), parameter({6, 2, 5, 5})});
  EXPECT_EQ(flops(graph, graph.nodes[0]), 2 * (3 * 6 * 8 * 8) * (2 * 5 * 5));
}

TEST_F(Planning, InputsThatDoNotFitAreRefusedWithTheCause) {
  expect_refusal(op::Conv{square(3), 3}, {{1, 64, 8, 8}, {6, 21, 3, 3}}, "3 groups do not divide 64 channels");
  expect_refusal(op::Conv{square(9)}, {{1, 2, 8, 8}, {6, 2, 9, 9}}, "spanning 9 does not fit the input 1x2x8x8");
  expect_refusal(op::Conv{square(3, 0)}, {{1, 2, 8, 8}, {6, 2, 3, 3}}, "the stride is 0x0");
  expect_refusal(op::Pool{op::PoolKind::max, square(1, 3), {3, 3}}, {{1, 1, 5, 5}}, "wholly outside");
  expect_refusal(op::MatMul{}, {{2, 3}, {4, 5}}, "cannot multiply 2x3 by 4x5");
  expect_refusal(op::Binary{}, {{2, 3}, {2, 4}}, "2x3 and 2x4 do not match");
  expect_refusal(op::Concat{1}, {{2, 3}, {3, 3}}, "cannot join 2x3 and 3x3");
  expect_refusal(op::CrossEntropy{}, {{4, 10}, {5}}, "need 4 labels, not 5");
  expect_refusal(op::Copy{{1 << 30, 1 << 30}}, {{1, 1}}, "past the limit");
}

}  // namespace
}  // namespace windlass
