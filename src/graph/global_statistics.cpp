#include "graph/global_statistics.hpp"

#include <map>
#include <utility>

#include "base/fail.hpp"

namespace windlass {
namespace {

using op::BinaryFunction;
using op::UnaryFunction;

/// Spells a BatchNorm out in general ops, which write the same tensors. The variance is summed about the global mean:
/// that takes a second exchange, but a large mean cannot drown it.
void spell_out(Graph& graph, const Node& node, double global_count) {
  const auto& norm = std::get<op::BatchNorm>(node.op);
  expect(!norm.relu && node.input(3) == kAbsent, "statistics are made global before fusion");
  const auto apply = [&](Op op, std::vector<TensorId> inputs) {
    return graph.apply(std::move(op), std::move(inputs), node.name);
  };
  const TensorId x = node.input(0);
  const std::int64_t channels = graph[x].shape[1];
  Shape row(graph[x].shape.size(), 1);
  row[1] = channels;

  const auto global_mean = [&](TensorId values, TensorId output) {
    const op::Unary divide{UnaryFunction::scale, static_cast<float>(1 / global_count)};
    const TensorId mean = apply(op::SumOverWorkers{}, {apply(divide, {apply(op::Sum{row}, {values})})});
    graph.nodes.push_back({op::Reshape{.shape = {channels}, .stops_gradient = true}, {mean}, {output}, node.name});
    return mean;
  };
  const TensorId centred = apply(op::Binary{BinaryFunction::subtract}, {x, global_mean(x, node.output(1))});
  const TensorId variance = global_mean(apply(op::Unary{UnaryFunction::square}, {centred}), node.output(2));
  const TensorId factor = apply(op::Unary{UnaryFunction::inverse_sqrt, norm.epsilon}, {variance});
  TensorId y = apply(op::Binary{BinaryFunction::multiply}, {centred, factor});
  if (node.input(1) != kAbsent) y = per_channel(graph, BinaryFunction::multiply, y, node.input(1), node.name);
  if (node.input(2) != kAbsent) per_channel(graph, BinaryFunction::add, y, node.input(2), node.name);
  graph.nodes.back().outputs[0] = node.output(0);
}

}  // namespace

void use_global_statistics(Graph& graph, std::int64_t own, std::int64_t total) {
  expect(own > 0 && own <= total, "a graph has a part of the samples");
  std::map<TensorId, float> corrections;  // by variance: from the local count's unbiasing to the global one's
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.is<op::BatchNorm>()) {
      const std::int64_t per_channel = graph[node.input(0)].count() / graph[node.input(0)].shape[1];
      const auto count = static_cast<double>(per_channel);
      const double global_count = count * static_cast<double>(total) / static_cast<double>(own);
      corrections[node.output(2)] = unbiasing_factor(global_count) / unbiasing_factor(count);
      spell_out(graph, node, global_count);
      continue;
    }
    auto* blend = std::get_if<op::Blend>(&node.op);
    if (blend != nullptr && blend->unbiases) blend->gain *= corrections.at(node.input(1));
    graph.nodes.push_back(std::move(node));
  }
}

std::vector<std::int64_t> worker_sum_lengths(const Graph& planned) {
  std::vector<std::int64_t> lengths;
  for (const Node& node : planned.nodes) {
    if (node.is<op::SumOverWorkers>()) lengths.push_back(planned[node.output(0)].count());
  }
  return lengths;
}

}  // namespace windlass
