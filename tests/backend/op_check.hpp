#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "backend/backend.hpp"
#include "backend/reference.hpp"

namespace windlass::testing {

/// How far a back end may be from the double-precision reference, relative to the norm of the result.
inline constexpr double kTolerance = 2e-5;

/// The same at any precision. Rounding to a few bits moves some values across a ReLU's kink or changes a maximum, which
/// costs a gradient about the square root of what it costs a value.
struct Tolerance {
  double values = kTolerance;
  double gradients = kTolerance;
};
Tolerance tolerance_for(Precision precision);

/// A small graph on seeded random values, to hold a back end against the reference.
class OpCheck {
 public:
  explicit OpCheck(std::uint64_t seed = 1) : random_(seed) {}

  /// Uniform in [low, high].
  std::int64_t pick(std::int64_t low, std::int64_t high);

  /// A trained parameter, so that its gradient is checked; uniform in [low, high).
  TensorId variable(const Shape& shape, float low = -1, float high = 1);
  TensorId variable(const Shape& shape, const std::vector<float>& values);
  TensorId running(const Shape& shape);

  /// A variable that has been through an op that leaves it channels-last.
  TensorId channels_last(const Shape& shape);

  /// A feed of whole numbers in [0, bound).
  TensorId integers(const Shape& shape, std::int64_t bound, ElementType type = ElementType::f32);
  TensorId positions(std::int64_t batch) { return integers({batch}, std::int64_t{1} << 40, ElementType::i64); }

  TensorId apply(const Op& op, const std::vector<TensorId>& inputs) { return graph.apply(op, inputs, op_name(op)); }

  /// Expects the reference's y from an inference plan.
  void expect_forward(Backend& backend, TensorId y);

  /// The same, then from a training plan the reference's y, running statistics and finite differences, twice over.
  void expect_forward_and_backward(Backend& backend, TensorId y);

  /// Plans the gradient of the sum of `y * dy`, times 0.5, and returns its program.
  std::unique_ptr<Program> compile_training(Backend& backend, TensorId y, const std::vector<float>& dy);
  RunArguments arguments();

  Graph graph;
  ParameterTable parameters;
  std::vector<float> weights;
  std::vector<float> gradients;
  std::vector<float> buffers;

 private:
  std::vector<float> uniform(std::int64_t count, float low, float high);
  std::vector<Values> inputs() const;
  void expect_gradient(const Parameter& parameter, TensorId y, const std::vector<float>& dy,
                       const std::vector<Values>& at);

  Tolerance tolerance_;
  std::mt19937_64 random_;
  std::vector<Values> feed_values_;
  std::vector<std::vector<std::byte>> feed_bytes_;
  std::vector<const void*> feeds_;
};

/// Convolves x with new variables.
TensorId convolve(OpCheck& check, TensorId x, std::int64_t filters, const op::Window& window, bool bias = true,
                  std::int64_t groups = 1);

/// The norm of the difference over the norm of `expected`.
double relative_error(std::span<const float> actual, const Values& expected);

}  // namespace windlass::testing
