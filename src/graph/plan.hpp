#pragma once

#include <cstdint>
#include <vector>

#include "graph/net.hpp"

namespace windlass {

/// A graph that is ready to run: fused, differentiated, with layouts chosen and every tensor placed.
/// It has no Reshape nodes: those outputs share their inputs' memory. What else a back end may rely on, and must allow
/// for, is in layouts.hpp and placement.hpp.
struct Plan {
  Graph graph;
  std::vector<TensorId> results;  // plain layout, and intact when the run ends
  std::int64_t workspace_bytes = 0;

  /// For training, one entry per node: once that node has run, the gradients from this offset to the arena's end are
  /// final, and the weights there are not read again. It never rises, and it ends at 0. Empty for inference.
  std::vector<std::int64_t> finished_from;
};

/// Computes `results`, and leaves running statistics as they are.
Plan plan_inference(Graph graph, std::vector<TensorId> results);

/// Computes `results`, and writes the whole gradient arena: the gradient of the sum over `losses` of loss * scale.
/// Each loss adds one feed to the graph's: its scale, of the loss's own shape.
Plan plan_training(Graph graph, std::vector<TensorId> results, const std::vector<TensorId>& losses,
                   const ParameterTable& parameters);

/// The results are the sums of the net's metrics, in order.
Plan plan_inference(const Net& net);

/// The same. The losses are the metrics with a non-zero weight, in order; feed each `loss_weight / count`.
Plan plan_training(const Net& net, const ParameterTable& parameters);

}  // namespace windlass
