#include "graph/placement.hpp"

#include <algorithm>

#include "base/portable.hpp"
#include "base/range.hpp"
#include "graph/layouts.hpp"
#include "graph/overloaded.hpp"

namespace windlass {
namespace {

/// An output, and the inputs whose memory it could take over.
struct InPlace {
  TensorId output = kAbsent;
  std::vector<TensorId> inputs;
};

InPlace in_place_candidates(const Node& node) {
  const auto any_input = [&] { return InPlace{node.output(0), node.inputs}; };
  return std::visit(Overloaded{
                        [&](const op::Unary&) { return any_input(); },
                        [&](const op::UnaryGrad&) { return any_input(); },
                        [&](const op::Binary&) { return any_input(); },
                        [&](const op::Dropout&) { return InPlace{node.output(0), {node.input(0)}}; },
                        [&](const op::ConvInputGrad&) { return InPlace{node.output(0), {node.input(2)}}; },
                        [&](const op::BatchNormGrad&) { return InPlace{node.output(3), {node.input(0)}}; },
                        [](const auto&) { return InPlace{}; },
                    },
                    node.op);
}

TensorId root(const Graph& graph, TensorId id) {
  while (graph[id].owner != id) id = graph[id].owner;
  return id;
}

bool same_arrangement(const Tensor& a, const Tensor& b) { return a.shape == b.shape && lies_as(a, b.layout); }

/// If the node need not run because its input and output can be one memory, makes them so.
bool become_view(Graph& graph, const Node& node) {
  const TensorId x = node.input(0);
  const TensorId y = node.output(0);
  if (node.is<op::Reshape>()) {
    graph.tensors[y].owner = x;
    return true;
  }
  const bool stores_gradient = node.is<op::Copy>() && graph[y].storage == Storage::gradients;
  if (!stores_gradient || graph[root(graph, x)].storage != Storage::workspace) return false;
  if (!same_arrangement(graph[x], graph[y])) return false;
  graph.tensors[root(graph, x)].owner = y;
  return true;
}

/// In steps, for each tensor that owns memory.
std::vector<Range> find_lifetimes(const Graph& graph, std::span<const std::vector<TensorId>> steps) {
  std::vector<Range> lifetimes(graph.tensors.size());
  for (std::int64_t step = 0; step < std::ssize(steps); ++step) {
    for (const TensorId id : steps[step]) {
      Range& lifetime = lifetimes[root(graph, id)];
      lifetime = {lifetime.empty() ? step : lifetime.begin, step + 1};
    }
  }
  return lifetimes;
}

void reuse_dying_inputs(Graph& graph, std::vector<Range> lifetimes) {
  for (std::int64_t step = 0; step < std::ssize(graph.nodes); ++step) {
    const Node& node = graph.nodes[step];
    const auto [output, inputs] = in_place_candidates(node);
    if (output == kAbsent || graph[root(graph, output)].storage != Storage::workspace) continue;
    for (const TensorId input : inputs) {
      if (input == kAbsent || !same_arrangement(graph[input], graph[output])) continue;
      const TensorId memory = root(graph, input);
      const auto reads =
          std::ranges::count_if(node.inputs, [&](TensorId id) { return id != kAbsent && root(graph, id) == memory; });
      if (graph[memory].storage != Storage::workspace || lifetimes[memory].end != step + 1 || reads > 1) continue;
      lifetimes[memory].end = lifetimes[output].end;
      graph.tensors[output].owner = memory;
      break;
    }
  }
}

std::int64_t end_of(const Tensor& tensor) { return round_up(tensor.offset + tensor.bytes(), kWorkspaceAlignment); }

}  // namespace

std::vector<std::vector<TensorId>> one_step_per_node(const Graph& graph, std::span<const TensorId> results) {
  std::vector<std::vector<TensorId>> steps(graph.nodes.size());
  std::ranges::transform(graph.nodes, steps.begin(), &Node::tensors);
  steps.emplace_back(results.begin(), results.end());
  return steps;
}

std::int64_t pack_workspace(Graph& graph, std::span<const std::vector<TensorId>> steps) {
  const auto lifetimes = find_lifetimes(graph, steps);
  std::vector<TensorId> owners;
  for (TensorId id = 0; id < std::ssize(lifetimes); ++id) {
    if (graph[id].storage == Storage::workspace && !lifetimes[id].empty()) owners.push_back(id);
  }
  std::ranges::stable_sort(owners, std::greater(), [&](TensorId id) { return graph[id].bytes(); });

  // The largest first, each into the lowest gap that is free for its whole life.
  std::int64_t total = 0;
  std::vector<TensorId> by_offset;
  for (const TensorId id : owners) {
    Tensor& tensor = graph.tensors[id];
    tensor.offset = 0;
    for (const TensorId other : by_offset) {
      if (overlap(lifetimes[id], lifetimes[other]).empty()) continue;
      if (end_of(tensor) <= graph[other].offset) break;
      tensor.offset = std::max(tensor.offset, end_of(graph[other]));
    }
    const auto offset_of = [&](TensorId other) { return graph[other].offset; };
    by_offset.insert(std::ranges::upper_bound(by_offset, tensor.offset, {}, offset_of), id);
    total = std::max(total, end_of(tensor));
  }
  for (Tensor& tensor : graph.tensors) {
    tensor.owner = root(graph, tensor.owner);
    tensor.storage = graph[tensor.owner].storage;
    tensor.offset = graph[tensor.owner].offset;
    tensor.values = graph[tensor.owner].values;
  }
  return total;
}

std::int64_t place_tensors(Graph& graph, std::span<const TensorId> results) {
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) graph.tensors[id].owner = id;
  std::erase_if(graph.nodes, [&](const Node& node) { return become_view(graph, node); });

  const auto steps = one_step_per_node(graph, results);
  reuse_dying_inputs(graph, find_lifetimes(graph, steps));
  return pack_workspace(graph, steps);
}

}  // namespace windlass
