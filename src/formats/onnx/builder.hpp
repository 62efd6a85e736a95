#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/onnx/file.hpp"
#include "graph/graph.hpp"
#include "graph/resampling.hpp"

namespace windlass::onnx {

/// A tensor of the graph, or numbers that are known at load.
struct Value {
  Shape shape;
  Kind kind = Kind::real;
  TensorId tensor = kAbsent;
  std::shared_ptr<const std::vector<double>> known;
  const Array* stored = nullptr;  // for weights that never change: what an operator's settings may be read from

  int rank() const { return static_cast<int>(shape.size()); }
  std::int64_t count() const { return element_count(shape); }

  /// Whether it is known to be `number` throughout.
  bool is_all(double number) const;

  Value as(Kind other) const { return {shape, other, tensor, known, stored}; }
};

using Values = std::vector<Value>;

/// The shape to which NumPy would broadcast both.
Shape broadcast(Shape a, Shape b);

/// The few operations in which all ONNX operators are written. Each is done at once if its inputs are known, and
/// otherwise appended to the graph, merged with the op before it where that saves work. That can leave dead nodes.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(&graph) {}

  static Value constant(Shape shape, std::vector<double> numbers, Kind kind = Kind::real);
  static Value scalar(double number, Kind kind = Kind::real) { return constant({}, {number}, kind); }

  /// 0, 1, 2... along `axis` of a shape whose other extents are 1.
  static Value counting(std::int64_t count, int axis, int rank);

  Graph& graph() const { return *graph_; }
  Value value_of(TensorId tensor, Kind kind = Kind::real) const { return {(*graph_)[tensor].shape, kind, tensor}; }
  TensorId tensor_of(const Value& value);

  /// Never folded. The result has the kind of the first input.
  Value emit(const Op& op, const Values& inputs, std::size_t output = 0);

  /// The node whose first output this is, or null. Valid until the graph grows.
  const Node* producer(TensorId tensor);

  /// The input of the reshaping that gave x, or else x.
  Value before_reshaping(const Value& x);

  Value unary(const op::Unary& unary, const Value& x);
  Value binary(op::BinaryFunction function, Value a, Value b);
  Value add(const Value& a, const Value& b) { return binary(op::BinaryFunction::add, a, b); }
  Value subtract(const Value& a, const Value& b) { return binary(op::BinaryFunction::subtract, a, b); }
  Value multiply(const Value& a, const Value& b) { return binary(op::BinaryFunction::multiply, a, b); }
  Value divide(const Value& a, const Value& b) { return binary(op::BinaryFunction::divide, a, b); }
  Value scale(const Value& x, double factor) { return multiply(x, scalar(factor, x.kind)); }
  Value equal(const Value& a, const Value& b) { return binary(op::BinaryFunction::equal, a, b).as(Kind::boolean); }
  Value greater(const Value& a, const Value& b) { return binary(op::BinaryFunction::greater, a, b).as(Kind::boolean); }
  Value is_zero(const Value& x) { return equal(x, scalar(0)); }

  /// What is not chosen has no effect, even if it is NaN.
  Value where(const Value& condition, const Value& chosen, const Value& otherwise);

  /// x [N, C, ...] combined with `values` [C].
  Value per_channel(op::BinaryFunction function, const Value& x, const Value& values);

  Value reshape(const Value& x, const Shape& shape);
  Value detach(const Value& x);
  Value expand(const Value& x, const Shape& shape);
  Value transpose(const Value& x, const std::vector<int>& axes);
  Value slice(const Value& x, int axis, std::int64_t begin, std::int64_t end);
  Value concat(Values parts, int axis);
  Value resample(const Value& x, int axis, std::int64_t extent, const std::vector<Tap>& taps);

  /// The slices of x at these places along `axis`. A negative place gives zeros.
  Value pick(const Value& x, int axis, const Shape& places);

  /// These keep the axes, with extent 1. Equal maxima share the gradient.
  Value sum(const Value& x, const std::vector<int>& axes);
  Value mean(const Value& x, const std::vector<int>& axes);
  Value maximum(const Value& x, const std::vector<int>& axes);
  Value log_sum_exp(const Value& x, const std::vector<int>& axes);

  /// As NumPy's.
  Value matmul(Value a, Value b);

  std::string name;  // of the nodes that are appended

 private:
  Value with_rank(const Value& x, std::size_t rank);
  Value highest(Value x, const std::vector<int>& axes);
  std::optional<Value> untransposed(const Value& x, int steps = 3);
  std::optional<Value> simplified(op::BinaryFunction function, const Value& a, const Value& b);

  Graph* graph_;
  std::map<TensorId, std::size_t> producers_;
  std::size_t indexed_nodes_ = 0;
};

}  // namespace windlass::onnx
