#include "graph/layouts.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace windlass {
namespace {

bool is_spatial(const Node& node) {
  return node.is<op::Conv, op::ConvInputGrad, op::ConvWeightGrad, op::Pool, op::PoolGrad, op::BatchNorm,
                 op::BatchNormGrad, op::Lrn, op::LrnGrad, op::GroupNorm, op::GroupNormGrad>();
}

bool takes_any_layout(const Node& node) {
  return node.is<op::Unary, op::UnaryGrad, op::Binary, op::Sum, op::Copy, op::Concat, op::Slice, op::Dropout,
                 op::Transpose, op::Resample>();
}

Layout input_layout(const Node& node, std::size_t input) {
  const bool filters = input == 1 && node.is<op::Conv, op::ConvInputGrad>();
  return is_spatial(node) && !filters ? Layout::channels_last : Layout::plain;
}

Layout output_layout(const Graph& graph, const Node& node) {
  if (takes_any_layout(node) && !node.is<op::Transpose>()) {
    const auto is_channels_last = [&](TensorId id) { return !lies_as(graph[id], Layout::plain); };
    return std::ranges::any_of(node.inputs, is_channels_last) ? Layout::channels_last : Layout::plain;
  }
  return is_spatial(node) && !node.is<op::ConvWeightGrad>() ? Layout::channels_last : Layout::plain;
}

}  // namespace

bool lies_as(const Tensor& tensor, Layout layout) {
  if (tensor.layout == layout || tensor.rank() < 3) return true;
  return tensor.shape[1] == 1 || tensor.count() == tensor.shape[0] * tensor.shape[1];
}

void assign_layouts(Graph& graph, std::span<TensorId> results) {
  std::map<TensorId, TensorId> other_layout;
  const auto convert = [&](TensorId& tensor, Layout layout) {
    if (tensor == kAbsent || lies_as(graph[tensor], layout)) return;
    const auto [copy, is_new] = other_layout.try_emplace(tensor);
    if (is_new) {
      const Tensor source = graph[tensor];
      copy->second = graph.apply(op::Copy{source.shape}, {tensor}, source.name);
      graph.tensors[copy->second].layout = layout;
    }
    tensor = copy->second;
  };

  const bool has_spatial_ops = std::ranges::any_of(graph.nodes, is_spatial);
  for (Node& node : std::exchange(graph.nodes, {})) {
    for (std::size_t i = 0; i < node.inputs.size() && !takes_any_layout(node); ++i) {
      convert(node.inputs[i], input_layout(node, i));
    }
    const bool feeds_spatial_ops = has_spatial_ops && node.is<op::Preprocess>();
    const Layout layout = feeds_spatial_ops ? Layout::channels_last : output_layout(graph, node);
    for (const TensorId output : node.outputs) {
      if (graph[output].storage == Storage::workspace) graph.tensors[output].layout = layout;
    }
    graph.nodes.push_back(std::move(node));
  }
  for (TensorId& result : results) convert(result, Layout::plain);
}

}  // namespace windlass
