#include "train/fault_finder.hpp"

#include <algorithm>
#include <ranges>

#include "base/not_finite.hpp"

namespace windlass {

std::optional<Fault> find_fault(const Net& net, Backend& backend, std::span<const void* const> feeds,
                                const Arenas& arenas) {
  const Graph& graph = net.graph;
  std::vector<TensorId> watched;
  std::vector<const Node*> makers(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    const TensorId output = node.output(0);
    if (output == kAbsent || graph[output].type != ElementType::f32 || node.is<op::Blend>()) continue;
    watched.push_back(output);
    makers[output] = &node;
  }
  const auto program = backend.compile(plan_inference(graph, watched));
  program->run({.feeds = feeds.first(graph.feeds.size()), .arenas = arenas});
  std::vector<bool> faulty(graph.tensors.size());
  for (std::size_t i = 0; i < watched.size(); ++i) faulty[watched[i]] = !all_finite(program->result(i));

  const auto loss =
      std::ranges::find_if(net.metrics, [&](const Metric& each) { return each.loss_weight != 0 && faulty[each.sum]; });
  if (loss == net.metrics.end()) return std::nullopt;
  const Node* node = makers[loss->sum];
  const auto is_faulty = [&](TensorId id) { return id != kAbsent && faulty[id]; };
  while (std::ranges::any_of(node->inputs, is_faulty)) node = makers[*std::ranges::find_if(node->inputs, is_faulty)];

  for (std::size_t field = 0; field < net.fields.size(); ++field) {
    const Tensor& tensor = graph[net.fields[field]];
    if (tensor.type != ElementType::f32 || std::ranges::count(node->inputs, net.fields[field]) == 0) continue;
    const auto index =
        last_not_finite({static_cast<const float*>(feeds[field]), static_cast<std::size_t>(tensor.count())});
    if (index >= 0) return Fault{node->name, field, index / (tensor.count() / tensor.shape.front())};
  }
  return Fault{node->name};
}

}  // namespace windlass
