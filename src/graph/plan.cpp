#include "graph/plan.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/autodiff.hpp"
#include "graph/fusion.hpp"
#include "graph/layouts.hpp"
#include "graph/placement.hpp"

namespace windlass {
namespace {

/// Drops the nodes that lead to no result, gradient or running statistic.
void prune(Graph& graph, const std::vector<TensorId>& results) {
  std::vector<bool> needed(graph.tensors.size());
  for (const TensorId result : results) needed[result] = true;
  std::vector<Node> kept;
  for (Node& node : std::views::reverse(graph.nodes)) {
    const auto is_needed = [&](TensorId id) { return needed[id] || graph[id].storage == Storage::gradients; };
    if (!node.outputs.empty() && std::ranges::none_of(node.outputs, is_needed)) continue;
    for (const TensorId input : node.inputs) {
      if (input != kAbsent) needed[input] = true;
    }
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

Plan finish(Graph graph, std::vector<TensorId> results) {
  prune(graph, results);
  assign_layouts(graph, results);
  const auto workspace_bytes = place_tensors(graph, results);
  return {std::move(graph), std::move(results), workspace_bytes};
}

std::vector<std::int64_t> find_finished_gradients(const Graph& graph) {
  std::vector<std::int64_t> finished_from(graph.nodes.size());
  std::int64_t still_in_use = 0;
  for (auto i = std::ssize(graph.nodes) - 1; i >= 0; --i) {
    finished_from[i] = still_in_use;
    for (const TensorId id : graph.nodes[i].tensors()) {
      if (graph[id].storage != Storage::weights && graph[id].storage != Storage::gradients) continue;
      still_in_use = std::max(still_in_use, graph[id].offset + graph[id].count());
    }
  }
  return finished_from;
}

std::vector<TensorId> metric_sums(const Net& net, bool only_losses) {
  std::vector<TensorId> sums;
  for (const Metric& metric : net.metrics) {
    if (!only_losses || metric.loss_weight != 0) sums.push_back(metric.sum);
  }
  return sums;
}

}  // namespace

Plan plan_inference(Graph graph, std::vector<TensorId> results) {
  std::erase_if(graph.nodes, [](const Node& node) { return node.is<op::Blend>(); });
  prune(graph, results);
  fuse(graph, results);
  return finish(std::move(graph), std::move(results));
}

Plan plan_training(Graph graph, std::vector<TensorId> results, const std::vector<TensorId>& losses,
                   const ParameterTable& parameters) {
  std::vector<TensorId> kept = results;
  kept.insert(kept.end(), losses.begin(), losses.end());
  prune(graph, kept);
  fuse(graph, kept);
  differentiate(graph, losses, parameters);
  Plan plan = finish(std::move(graph), std::move(results));
  plan.finished_from = find_finished_gradients(plan.graph);
  return plan;
}

Plan plan_inference(const Net& net) { return plan_inference(net.graph, metric_sums(net, false)); }

Plan plan_training(const Net& net, const ParameterTable& parameters) {
  return plan_training(net.graph, metric_sums(net, false), metric_sums(net, true), parameters);
}

}  // namespace windlass
