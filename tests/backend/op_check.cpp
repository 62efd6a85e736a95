#include "backend/op_check.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <string>

namespace windlass::testing {
namespace {

constexpr float kLossScale = 0.5F;

template <typename T>
std::vector<std::byte> bytes_as(const Values& values) {
  const std::vector<T> typed(values.begin(), values.end());
  const auto bytes = std::as_bytes(std::span(typed));
  return {bytes.begin(), bytes.end()};
}

template <typename Range>
double norm(const Range& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

}  // namespace

TensorId convolve(OpCheck& check, TensorId x, std::int64_t filters, const op::Window& window, bool bias,
                  std::int64_t groups) {
  Shape weights{filters, check.graph[x].shape[1] / groups};
  weights.insert(weights.end(), window.kernel.begin(), window.kernel.end());
  const TensorId w = check.variable(weights);
  return check.apply(op::Conv{window, groups}, {x, w, bias ? check.variable({filters}) : kAbsent});
}

double relative_error(std::span<const float> actual, const Values& expected) {
  if (actual.size() != expected.size()) return INFINITY;
  Values difference(expected.size());
  std::ranges::transform(actual, expected, difference.begin(), std::minus());
  return norm(difference) / std::max(norm(expected), 1e-30);
}

Tolerance tolerance_for(Precision precision) {
  if (precision == Precision::fp32) return {};
  return precision == Precision::tf32 ? Tolerance{2e-3, 5e-2} : Tolerance{2e-2, 0.2};
}

std::int64_t OpCheck::pick(std::int64_t low, std::int64_t high) {
  return std::uniform_int_distribution(low, high)(random_);
}

std::vector<float> OpCheck::uniform(std::int64_t count, float low, float high) {
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return std::uniform_real_distribution(low, high)(random_); });
  return values;
}

TensorId OpCheck::variable(const Shape& shape, float low, float high) {
  return variable(shape, uniform(element_count(shape), low, high));
}

TensorId OpCheck::variable(const Shape& shape, const std::vector<float>& values) {
  weights.insert(weights.end(), values.begin(), values.end());
  return graph.parameter(parameters.add({"variable " + std::to_string(parameters.all().size()), shape}));
}

TensorId OpCheck::running(const Shape& shape) {
  const auto values = uniform(element_count(shape), 1, 2);
  buffers.insert(buffers.end(), values.begin(), values.end());
  return graph.parameter(
      parameters.add({"buffer " + std::to_string(parameters.all().size()), shape, Parameter::Kind::running}));
}

TensorId OpCheck::channels_last(const Shape& shape) {
  const Shape ones(shape.size() - 2, 1);
  const Shape zeros(shape.size() - 2, 0);
  const op::Pool identity{op::PoolKind::average, {ones, ones, zeros, zeros, ones}, {shape.begin() + 2, shape.end()}};
  return apply(identity, {variable(shape)});
}

TensorId OpCheck::integers(const Shape& shape, std::int64_t bound, ElementType type) {
  Values& values = feed_values_.emplace_back(element_count(shape));
  std::ranges::generate(values, [&] { return static_cast<double>(pick(0, bound - 1)); });
  if (type == ElementType::f32) feed_bytes_.push_back(bytes_as<float>(values));
  if (type == ElementType::u8) feed_bytes_.push_back(bytes_as<std::uint8_t>(values));
  if (type == ElementType::i64) feed_bytes_.push_back(bytes_as<std::int64_t>(values));
  feeds_.push_back(feed_bytes_.back().data());
  return graph.feed("feed", shape, type);
}

std::vector<Values> OpCheck::inputs() const {
  std::vector<Values> values;
  for (const Tensor& tensor : graph.tensors) {
    Values& own = values.emplace_back();
    if (tensor.storage == Storage::feed) own = feed_values_[tensor.offset];
    if (tensor.storage != Storage::weights && tensor.storage != Storage::buffers) continue;
    const auto first = (tensor.storage == Storage::weights ? weights : buffers).begin() + tensor.offset;
    own.assign(first, first + tensor.count());
  }
  return values;
}

RunArguments OpCheck::arguments() {
  gradients.resize(weights.size(), NAN);
  return {feeds_, {weights, gradients, buffers}};
}

void OpCheck::expect_forward(Backend& backend, TensorId y) {
  tolerance_ = tolerance_for(backend.precision());
  const auto program = backend.compile(plan_inference(graph, {y}));
  program->run(arguments());
  EXPECT_LE(relative_error(program->result(0), evaluate(graph, inputs())[y]), tolerance_.values) << "inference";
}

std::unique_ptr<Program> OpCheck::compile_training(Backend& backend, TensorId y, const std::vector<float>& dy) {
  Graph whole = graph;
  const TensorId weighted =
      whole.apply(op::Binary{op::BinaryFunction::multiply}, {y, whole.constant(graph[y].shape, dy)}, "loss");
  const TensorId loss = sum_all(whole, weighted, "loss");
  feeds_.push_back(&kLossScale);
  return backend.compile(plan_training(whole, {y}, {loss}, parameters));
}

void OpCheck::expect_forward_and_backward(Backend& backend, TensorId y) {
  expect_forward(backend, y);

  const auto before = inputs();
  const auto expected = evaluate(graph, before);
  const auto dy = uniform(graph[y].count(), -1, 1);
  const auto program = compile_training(backend, y, dy);
  program->run(arguments());
  EXPECT_LE(relative_error(program->result(0), expected[y]), tolerance_.values) << "training";
  for (const Parameter& parameter : parameters.all()) {
    if (parameter.kind == Parameter::Kind::trained) {
      expect_gradient(parameter, y, dy, before);
    } else {
      EXPECT_LE(relative_error(arguments().arenas.values_of(parameter), expected[graph.parameter(parameter)]),
                tolerance_.values)
          << parameter.name;
    }
  }

  const auto first = std::exchange(gradients, {});
  program->run(arguments());
  EXPECT_TRUE(gradients == first) << "a second run must give the same bits";
}

// Along a random direction of unit variance, the error in the slope is about the norm of the error in the gradient.
void OpCheck::expect_gradient(const Parameter& parameter, TensorId y, const std::vector<float>& dy,
                              const std::vector<Values>& at) {
  constexpr double kStep = 1e-8;  // small enough to cross no kink
  const TensorId id = graph.parameter(parameter);
  const auto gradient = std::span(gradients).subspan(parameter.offset, parameter.count());
  const auto direction = uniform(parameter.count(), -std::numbers::sqrt3_v<float>, std::numbers::sqrt3_v<float>);
  const auto moved = [&](double step) {
    auto values = at;
    for (std::size_t i = 0; i < direction.size(); ++i) values[id][i] += step * direction[i];
    return evaluate(graph, values)[y];
  };
  const Values ahead = moved(kStep);
  const Values behind = moved(-kStep);
  double slope = 0;
  for (std::size_t i = 0; i < dy.size(); ++i) slope += kLossScale * dy[i] * (ahead[i] - behind[i]) / (2 * kStep);
  // A gradient that cancels to zero, such as that of a bias before a BatchNorm, still has its terms' rounding errors.
  EXPECT_NEAR(std::inner_product(gradient.begin(), gradient.end(), direction.begin(), 0.0), slope,
              tolerance_.gradients * (norm(gradient) + 0.05 * norm(dy)))
      << "the gradient of " << parameter.name << ", " << to_string(parameter.shape);
}

}  // namespace windlass::testing
