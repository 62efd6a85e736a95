#include "graph/graph.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.hpp"
#include "graph/net.hpp"
#include "graph/overloaded.hpp"
#include "graph/shape_inference.hpp"

namespace windlass {

const char* op_name(const Op& op) {
  constexpr std::array kNames{"Conv",
                              "ConvInputGrad",
                              "ConvWeightGrad",
                              "Pool",
                              "PoolGrad",
                              "MatMul",
                              "Unary",
                              "UnaryGrad",
                              "Binary",
                              "Sum",
                              "Copy",
                              "Reshape",
                              "Concat",
                              "Slice",
                              "BatchNorm",
                              "BatchNormGrad",
                              "Blend",
                              "Dropout",
                              "Preprocess",
                              "Softmax",
                              "CrossEntropy",
                              "CrossEntropyGrad",
                              "TopKHits",
                              "SumOverWorkers",
                              "Transpose",
                              "Gather",
                              "ScatterAdd",
                              "TopK",
                              "Lrn",
                              "LrnGrad",
                              "Resample",
                              "GroupNorm",
                              "GroupNormGrad"};
  static_assert(kNames.size() == std::variant_size_v<Op>);
  return kNames.at(op.index());
}

std::vector<TensorId> Node::tensors() const {
  std::vector<TensorId> all = inputs;
  all.insert(all.end(), outputs.begin(), outputs.end());
  std::erase(all, kAbsent);
  return all;
}

TensorId Graph::add(Tensor tensor) {
  if (tensor.count() == 0) refuse("{} would be empty: its shape is {}", tensor.name, to_string(tensor.shape));
  tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors.size() - 1);
}

TensorId Graph::feed(std::string name, Shape shape, ElementType type) {
  return feeds.emplace_back(add({std::move(name), std::move(shape), type, Storage::feed, std::ssize(feeds)}));
}

TensorId Graph::constant(Shape shape, std::vector<float> values) {
  expect(element_count(shape) == std::ssize(values), "a constant has one value per element");
  return add({.name = "constant",
              .shape = std::move(shape),
              .storage = Storage::constant,
              .values = std::make_shared<const std::vector<float>>(std::move(values))});
}

TensorId Graph::parameter(const Parameter& parameter) {
  const auto storage = parameter.kind == Parameter::Kind::trained ? Storage::weights : Storage::buffers;
  const auto known = std::ranges::find_if(
      tensors, [&](const Tensor& tensor) { return tensor.storage == storage && tensor.offset == parameter.offset; });
  if (known != tensors.end()) return static_cast<TensorId>(known - tensors.begin());
  return add({parameter.name, parameter.shape, ElementType::f32, storage, parameter.offset});
}

std::vector<TensorId> Graph::apply_all(Op op, std::vector<TensorId> inputs, const std::string& name) {
  Node node{std::move(op), std::move(inputs), {}, name};
  for (Tensor& output : infer_outputs(*this, node)) {
    output.name = name;
    node.outputs.push_back(add(std::move(output)));
  }
  return nodes.emplace_back(std::move(node)).outputs;
}

TensorId Graph::apply(Op op, std::vector<TensorId> inputs, const std::string& name) {
  return apply_all(std::move(op), std::move(inputs), name).at(0);
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    for (const TensorId input : node.inputs) {
      if (input != kAbsent) ++uses[input];
    }
  }
  return uses;
}

TensorId sum_all(Graph& graph, TensorId x, const std::string& name) {
  const TensorId sum = graph.apply(op::Sum{Shape(graph[x].shape.size(), 1)}, {x}, name);
  return graph.apply(op::Reshape{}, {sum}, name);
}

TensorId per_channel(Graph& graph, op::BinaryFunction function, TensorId x, TensorId values, const std::string& name) {
  if (graph[x].rank() < 2) refuse("the input {} has no channel axis", to_string(graph[x].shape));
  Shape shape(graph[x].shape.size(), 1);
  shape[1] = graph[x].shape[1];
  return graph.apply(op::Binary{function}, {x, graph.apply(op::Reshape{shape}, {values}, name)}, name);
}

TensorId normalize_by(Graph& graph, TensorId x, TensorId mean, TensorId variance, float epsilon,
                      const std::string& name) {
  const TensorId factor = graph.apply(op::Unary{op::UnaryFunction::inverse_sqrt, epsilon}, {variance}, name);
  const TensorId centred = per_channel(graph, op::BinaryFunction::subtract, x, mean, name);
  return per_channel(graph, op::BinaryFunction::multiply, centred, factor, name);
}

float unbiasing_factor(double m) { return static_cast<float>(m > 1 ? m / (m - 1) : 1); }

double flops(const Graph& graph, const Node& node) {
  const auto convolution = [&](TensorId y, TensorId w) {
    const auto taps_per_filter = graph[w].count() / graph[w].shape[0];
    return 2.0 * static_cast<double>(graph[y].count()) * static_cast<double>(taps_per_filter);
  };
  return std::visit(Overloaded{
                        [&](const op::Conv&) { return convolution(node.output(0), node.input(1)); },
                        [&](const op::ConvInputGrad&) { return convolution(node.input(0), node.input(1)); },
                        [&](const op::ConvWeightGrad&) { return convolution(node.input(1), node.output(0)); },
                        [&](const op::MatMul& matmul) {
                          const auto depth = graph[node.input(0)].shape.rbegin()[matmul.transpose_a ? 1 : 0];
                          return 2.0 * static_cast<double>(graph[node.output(0)].count()) * static_cast<double>(depth);
                        },
                        [](const auto&) { return 0.0; },
                    },
                    node.op);
}

Net::Net(std::span<const Field> sample_fields, std::int64_t batch) {
  for (const Field& field : sample_fields) {
    Shape shape{batch};
    shape.insert(shape.end(), field.shape.begin(), field.shape.end());
    fields.push_back(graph.feed(field.name, shape, field.type));
  }
  positions = graph.feed("positions", {batch}, ElementType::i64);
}

}  // namespace windlass
