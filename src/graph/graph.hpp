#pragma once

#include <string>
#include <vector>

#include "graph/ops.hpp"
#include "graph/parameters.hpp"
#include "graph/tensor.hpp"

namespace windlass {

struct Node {
  Op op;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::string name;  // the user's name for the layer that this came from

  TensorId input(std::size_t i) const { return i < inputs.size() ? inputs[i] : kAbsent; }
  TensorId output(std::size_t i) const { return i < outputs.size() ? outputs[i] : kAbsent; }

  /// The inputs and outputs that are present.
  std::vector<TensorId> tensors() const;

  template <typename... Ops>
  bool is() const {
    return (std::holds_alternative<Ops>(op) || ...);
  }
};

/// Nodes in the order in which they run. Every tensor is written once, and shapes are static.
struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;
  std::vector<TensorId> feeds;

  const Tensor& operator[](TensorId id) const { return tensors.at(id); }

  TensorId add(Tensor tensor);
  TensorId feed(std::string name, Shape shape, ElementType type = ElementType::f32);
  TensorId constant(Shape shape, std::vector<float> values);

  /// The same tensor each time for one parameter, so that shared uses add their gradients.
  TensorId parameter(const Parameter& parameter);

  /// Appends a node and returns all its outputs. Inputs that do not fit the op raise an InputError that gives the
  /// cause alone; the front end adds the file, line and layer.
  std::vector<TensorId> apply_all(Op op, std::vector<TensorId> inputs, const std::string& name);

  /// The same, returning the first output.
  TensorId apply(Op op, std::vector<TensorId> inputs, const std::string& name);
};

/// For each tensor, how many node inputs name it.
std::vector<int> count_uses(const Graph& graph);

/// The sum of all elements of x, with an empty shape.
TensorId sum_all(Graph& graph, TensorId x, const std::string& name);

/// Combines x [N, C, ...] with one value per channel, [C].
TensorId per_channel(Graph& graph, op::BinaryFunction function, TensorId x, TensorId values, const std::string& name);

/// (x - mean) / sqrt(variance + epsilon) per channel: batch normalisation by stored statistics.
TensorId normalize_by(Graph& graph, TensorId x, TensorId mean, TensorId variance, float epsilon,
                      const std::string& name);

/// m / (m - 1), which takes the bias out of the variance of m values.
float unbiasing_factor(double m);

/// The floating-point operations of a convolution or matrix product done directly, and 0 for any other node.
double flops(const Graph& graph, const Node& node);

}  // namespace windlass
