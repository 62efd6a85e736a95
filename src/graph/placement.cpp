#include "graph/placement.hpp"

#include <algorithm>
#include <numeric>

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

class Placement {
 public:
  Placement(Graph& graph, std::span<const TensorId> results) : graph_(graph), parents_(graph.tensors.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    std::erase_if(graph.nodes, [&](const Node& node) { return became_view(node); });
    find_lifetimes(results);
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) reuse_dying_input(graph.nodes[i], static_cast<int>(i));
  }

  std::int64_t assign_offsets() {
    std::vector<TensorId> owners;
    for (TensorId id = 0; id < std::ssize(parents_); ++id) {
      if (owner(id) == id && graph_[id].storage == Storage::workspace && !lifetimes_[id].empty()) owners.push_back(id);
    }
    std::ranges::stable_sort(owners, std::greater(), [&](TensorId id) { return graph_[id].bytes(); });

    std::int64_t total = 0;
    std::vector<TensorId> by_offset;
    for (const TensorId id : owners) {
      graph_.tensors[id].offset = first_gap(id, by_offset);
      const auto offset_of = [&](TensorId other) { return graph_[other].offset; };
      by_offset.insert(std::ranges::upper_bound(by_offset, offset_of(id), {}, offset_of), id);
      total = std::max(total, end_of(id));
    }
    for (TensorId id = 0; id < std::ssize(parents_); ++id) {
      const Tensor& memory = graph_[owner(id)];
      Tensor& tensor = graph_.tensors[id];
      tensor.storage = memory.storage;
      tensor.offset = memory.offset;
      tensor.values = memory.values;
    }
    return total;
  }

 private:
  /// The tensor whose memory `id` uses.
  TensorId owner(TensorId id) const {
    while (parents_[id] != id) id = parents_[id];
    return id;
  }

  bool same_arrangement(TensorId a, TensorId b) const {
    return graph_[a].shape == graph_[b].shape && lies_as(graph_[a], graph_[b].layout);
  }

  bool became_view(const Node& node) {
    const TensorId x = node.input(0);
    const TensorId y = node.output(0);
    if (node.is<op::Reshape>()) {
      parents_[y] = x;
      return true;
    }
    const bool stores_gradient = node.is<op::Copy>() && graph_[y].storage == Storage::gradients;
    if (!stores_gradient || graph_[owner(x)].storage != Storage::workspace || !same_arrangement(x, y)) return false;
    parents_[owner(x)] = y;
    return true;
  }

  void touch(TensorId id, std::int64_t step) {
    if (id == kAbsent) return;
    Range& lifetime = lifetimes_[owner(id)];
    lifetime = {lifetime.empty() ? step : lifetime.begin, step + 1};
  }

  void find_lifetimes(std::span<const TensorId> results) {
    lifetimes_.resize(parents_.size());
    std::int64_t step = 0;
    for (const Node& node : graph_.nodes) {
      for (const TensorId id : node.inputs) touch(id, step);
      for (const TensorId id : node.outputs) touch(id, step);
      ++step;
    }
    for (const TensorId id : results) touch(id, step);
  }

  void reuse_dying_input(const Node& node, int step) {
    const auto [output, inputs] = in_place_candidates(node);
    if (output == kAbsent || graph_[owner(output)].storage != Storage::workspace) return;
    for (const TensorId input : inputs) {
      if (input == kAbsent || !same_arrangement(input, output)) continue;
      const TensorId memory = owner(input);
      const auto reads =
          std::ranges::count_if(node.inputs, [&](TensorId id) { return id != kAbsent && owner(id) == memory; });
      if (graph_[memory].storage != Storage::workspace || lifetimes_[memory].end != step + 1 || reads > 1) continue;
      lifetimes_[memory].end = lifetimes_[output].end;
      parents_[output] = memory;
      return;
    }
  }

  std::int64_t end_of(TensorId id) const {
    return round_up(graph_[id].offset + graph_[id].bytes(), kWorkspaceAlignment);
  }

  std::int64_t first_gap(TensorId id, const std::vector<TensorId>& by_offset) const {
    std::int64_t offset = 0;
    for (const TensorId other : by_offset) {
      if (overlap(lifetimes_[id], lifetimes_[other]).empty()) continue;
      if (offset + graph_[id].bytes() <= graph_[other].offset) break;
      offset = std::max(offset, end_of(other));
    }
    return offset;
  }

  Graph& graph_;
  std::vector<TensorId> parents_;
  std::vector<Range> lifetimes_;  // in nodes, by owner
};

}  // namespace

std::int64_t place_tensors(Graph& graph, std::span<const TensorId> results) {
  return Placement(graph, results).assign_offsets();
}

}  // namespace windlass
