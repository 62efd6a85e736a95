#include "graph/fusion.hpp"

#include <algorithm>
#include <optional>
#include <utility>

namespace windlass {
namespace {

// BatchNorm's inputs, in the order in which it applies them.
constexpr std::size_t kScale = 1;
constexpr std::size_t kShift = 2;
constexpr std::size_t kAddend = 3;

/// With `leaky`, one with any slope that keeps the order of values.
bool is_relu(const Node& node, bool leaky = false) {
  const auto* unary = std::get_if<op::Unary>(&node.op);
  return unary != nullptr && unary->function == op::UnaryFunction::relu &&
         (leaky ? unary->alpha >= 0 : unary->alpha == 0);
}

bool* relu_flag(Op& op) {
  return std::visit(
      [](auto& any) -> bool* {
        if constexpr (requires { any.relu; }) return &any.relu;
        return nullptr;
      },
      op);
}

bool takes_activation(op::GroupNorm& norm, const Node& next) {
  const auto* unary = std::get_if<op::Unary>(&next.op);
  if (unary == nullptr) return false;
  if (unary->function != op::UnaryFunction::relu && unary->function != op::UnaryFunction::silu) return false;
  norm.activation = *unary;
  return true;
}

/// A ReLU and a max-pool give the same values and gradients in either order. With the pool first, the ReLU has less to
/// do and the convolution's sparse gradient shows. After a BatchNorm the ReLU is free, and stays.
void pool_before_rectifying(Graph& graph, const std::vector<int>& uses) {
  for (std::size_t i = 2; i < graph.nodes.size(); ++i) {
    Node& relu = graph.nodes[i - 1];
    Node& pool = graph.nodes[i];
    if (!graph.nodes[i - 2].is<op::Conv>() || !is_relu(relu, true) || !pool.is<op::Pool>()) continue;
    const TensorId between = relu.output(0);
    if (std::get<op::Pool>(pool.op).kind != op::PoolKind::max || pool.input(0) != between || uses[between] != 1)
      continue;
    graph.tensors[between].shape = graph[pool.output(0)].shape;
    std::swap(relu.inputs[0], pool.inputs[0]);
    std::swap(relu.outputs[0], pool.outputs[0]);
    std::swap(relu, pool);
  }
}

/// Walks the nodes in order. A fused node takes the later of its two places, where all its inputs exist.
class Fusion {
 public:
  Fusion(Graph& graph, std::vector<int> uses)
      : graph_(graph), uses_(std::move(uses)), producers_(graph.tensors.size()) {}

  void run() {
    // Running statistics are the only readers of a BatchNorm's other outputs; last, they let it move down.
    std::ranges::stable_partition(graph_.nodes, [](const Node& n) { return !n.is<op::Blend>(); });
    for (Node& node : std::exchange(graph_.nodes, {})) {
      Node& placed = *nodes_.emplace_back(fused_with_producer(node).value_or(node));
      for (const TensorId output : placed.outputs) producers_[output] = nodes_.size() - 1;
    }
    for (auto& node : nodes_) {
      if (node) graph_.nodes.push_back(std::move(*node));
    }
  }

 private:
  std::optional<Node>* producer(TensorId tensor) {
    const auto index = producers_[tensor];
    return index && nodes_[*index] ? &nodes_[*index] : nullptr;
  }

  std::optional<Node> fused_with_producer(const Node& node) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const TensorId input = node.inputs[i];
      auto* before = input != kAbsent && uses_[input] == 1 ? producer(input) : nullptr;
      if (before == nullptr || (*before)->output(0) != input || !absorb(**before, node, i)) continue;
      (*before)->outputs[0] = node.output(0);
      return std::exchange(*before, std::nullopt);
    }
    return std::nullopt;
  }

  /// Makes `first` do the work of `second`, whose input `through` it produces, if it can.
  bool absorb(Node& first, const Node& second, std::size_t through) {
    if (auto* norm = std::get_if<op::GroupNorm>(&first.op)) {
      if (norm->activation.function != op::UnaryFunction::scale) return false;
      if (takes_activation(*norm, second)) return true;
    } else {
      bool* relu = relu_flag(first.op);
      if (relu == nullptr || *relu) return false;
      if (is_relu(second)) return *relu = true;
    }

    const auto* binary = std::get_if<op::Binary>(&second.op);
    if (binary == nullptr || !first.is<op::BatchNorm, op::GroupNorm>()) return false;
    const Shape& shape = graph_[first.output(0)].shape;
    const TensorId other = second.input(1 - through);
    const TensorId channels = channel_values(other, shape);
    const bool adds = binary->function == op::BinaryFunction::add;
    if (binary->function == op::BinaryFunction::multiply) return append_input(first, kScale, channels);
    if (adds && channels != kAbsent) return append_input(first, kShift, channels);
    return adds && first.is<op::BatchNorm>() && graph_[other].shape == shape && append_input(first, kAddend, other);
  }

  /// The [C] tensor of which `tensor` is the [1, C, 1...] view for `shape`, or kAbsent.
  TensorId channel_values(TensorId tensor, const Shape& shape) {
    const auto* view = producer(tensor);
    if (view == nullptr || !(*view)->is<op::Reshape>()) return kAbsent;
    const TensorId source = (*view)->input(0);
    const bool fits = graph_[source].shape == Shape{shape[1]} && graph_[tensor].shape[1] == shape[1];
    return fits && !std::get<op::Reshape>((*view)->op).stops_gradient ? source : kAbsent;
  }

  static bool append_input(Node& norm, std::size_t slot, TensorId tensor) {
    if (tensor == kAbsent || norm.inputs.size() > slot) return false;
    norm.inputs.resize(slot, kAbsent);
    norm.inputs.push_back(tensor);
    return true;
  }

  Graph& graph_;
  std::vector<int> uses_;
  std::vector<std::optional<std::size_t>> producers_;
  std::vector<std::optional<Node>> nodes_;
};

}  // namespace

void fuse(Graph& graph, std::span<const TensorId> kept) {
  std::vector<int> uses = count_uses(graph);
  for (const TensorId tensor : kept) ++uses[tensor];
  pool_before_rectifying(graph, uses);
  Fusion(graph, std::move(uses)).run();
}

}  // namespace windlass
