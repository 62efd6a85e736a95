#include "formats/onnx/batch_size.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace windlass::onnx {
namespace {

/// Either a number that follows the size, or a row for each sample that is not always the same.
bool tells_batches_apart(const Tensor& one, const Tensor& other, std::int64_t batch) {
  if (one.storage != Storage::constant || other.storage != Storage::constant) return false;
  const auto& values = *one.values;
  if (one.shape == other.shape)
    return !std::ranges::equal(std::as_bytes(std::span(values)), std::as_bytes(std::span(*other.values)));
  const auto axis = std::ranges::mismatch(one.shape, other.shape).in1;
  if (axis == one.shape.end() || *axis != batch) return false;
  return !repeats_for_each_sample(one, batch, element_count(std::span(axis + 1, one.shape.end())));
}

bool uses_batch_size(const Draft& one, const Node& node, const Draft& other, const Node& twin) {
  if (const auto* unary = std::get_if<op::Unary>(&node.op)) {
    const auto& same = std::get<op::Unary>(twin.op);
    if (unary->alpha != same.alpha || unary->beta != same.beta) return true;
  }
  bool takes_batch = false;
  for (std::size_t i = 0; i < std::min(node.inputs.size(), twin.inputs.size()); ++i) {
    if (node.input(i) == kAbsent) continue;
    const Tensor& input = one.graph[node.input(i)];
    if (tells_batches_apart(input, other.graph[twin.input(i)], one.batch)) return true;
    if (const auto* resample = std::get_if<op::Resample>(&node.op); resample != nullptr && i == 0) {
      if (input.shape[resample->axis] != other.graph[twin.input(i)].shape[resample->axis]) return true;
    }
    takes_batch = takes_batch || input.shape != other.graph[twin.input(i)].shape;
  }
  if (node.outputs.empty()) return false;
  const bool gives_batch = one.graph[node.output(0)].shape != other.graph[twin.output(0)].shape;
  return gives_batch ? !takes_batch && node.is<op::Slice, op::Resample>()
                     : takes_batch && node.is<op::Sum, op::MatMul>();
}

}  // namespace

void require_no_use_of_batch_size(const Draft& one, const Draft& other) {
  // A reshape that changes nothing at one size is left out there.
  const auto computing = [](const Draft& draft) {
    auto nodes = live_nodes(draft);
    std::erase_if(nodes, [](const Node* node) { return node->is<op::Reshape>(); });
    return nodes;
  };
  const auto nodes = computing(one);
  const auto twins = computing(other);
  for (std::size_t i = 0; i < std::min(nodes.size(), twins.size()); ++i) {
    if (nodes[i]->op.index() != twins[i]->op.index() || nodes[i]->name != twins[i]->name) return;
    if (!uses_batch_size(one, *nodes[i], other, *twins[i])) continue;
    refuse(
        "node '{}': it uses the batch's size, or a sample's place in the batch, so the result would depend on how "
        "workers share it. The mean over the batch is taken for you",
        nodes[i]->name);
  }
}

}  // namespace windlass::onnx
