#include "graph/factors.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "graph/placement.hpp"

namespace windlass {

bool is_final_outer_product(const Graph& graph, const Node& node) {
  const auto* matmul = std::get_if<op::MatMul>(&node.op);
  if (matmul == nullptr || !matmul->transpose_a || matmul->transpose_b) return false;
  const Tensor& gradient = graph[node.output(0)];
  if (gradient.storage != Storage::gradients || gradient.rank() != 2) return false;
  const auto is_concerned = [&](TensorId id) {
    if (id == kAbsent || graph[id].offset != gradient.offset) return false;
    return graph[id].storage == Storage::weights || graph[id].storage == Storage::gradients;
  };
  return std::none_of(&node, std::to_address(graph.nodes.end()),
                      [&](const Node& later) { return std::ranges::any_of(later.inputs, is_concerned); });
}

// The factors are copied, since later nodes may work in their memory.
void give_factors(Plan& plan, std::int64_t offset) {
  Graph& graph = plan.graph;
  const auto product = std::ranges::find_if(graph.nodes, [&](const Node& node) {
    return is_final_outer_product(graph, node) && graph[node.output(0)].offset == offset;
  });
  expect(product != graph.nodes.end(), "the gradient is one product of factors");
  const auto copy_of = [&](TensorId factor) {
    const TensorId copy = plan.results.emplace_back(graph.add({.name = product->name, .shape = graph[factor].shape}));
    graph.tensors[copy].owner = copy;
    return Node{op::Copy{graph[factor].shape}, {factor}, {copy}, product->name};
  };
  const Node left = copy_of(product->input(0));
  *product = copy_of(product->input(1));
  const auto index = product - graph.nodes.begin();
  graph.nodes.insert(product, left);
  plan.finished_from.insert(plan.finished_from.begin() + index, plan.finished_from[index - 1]);

  // A back end may run the copies together with the layers below, and report them late. So they go before the product
  // for the input's gradient, which it runs alone.
  const auto before = graph.nodes.begin() + index - 1;
  const auto is_the_matrix = [&](TensorId id) {
    return id != kAbsent && graph[id].storage == Storage::weights && graph[id].offset == offset;
  };
  if (before->is<op::MatMul>() && std::ranges::any_of(before->inputs, is_the_matrix) &&
      before->output(0) != left.input(0)) {
    std::rotate(before, before + 1, before + 3);
  }
  plan.workspace_bytes = pack_workspace(graph, one_step_per_node(graph, plan.results));
}

Plan plan_factor_product(std::int64_t batch, std::int64_t height, std::int64_t width, Range rows, std::int64_t offset) {
  Graph graph;
  const TensorId left = graph.feed("left", {batch, height});
  const TensorId right = graph.feed("right", {batch, width});
  const TensorId own =
      rows.size() == height ? left : graph.apply(op::Slice{1, rows.begin, rows.end}, {left}, "factors");
  const TensorId product = graph.apply(op::MatMul{true, false}, {own, right}, "factors");
  Tensor& gradient = graph.tensors[product];
  gradient.storage = Storage::gradients;
  gradient.offset = offset + rows.begin * width;
  return plan_inference(graph, {});
}

}  // namespace windlass
