#include "backend/cuda/device_plan.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "backend/cuda/routines.hpp"
#include "graph/layouts.hpp"
#include "graph/placement.hpp"

namespace windlass::cuda {
namespace {

/// Puts back the Reshape nodes that placement removed. A workspace tensor that no node writes is a view of whichever
/// was last written at its offset.
void restore_views(DevicePlan& plan) {
  Graph& graph = plan.graph;
  std::vector<bool> known(graph.tensors.size());
  std::map<std::int64_t, TensorId> last_written;
  const auto restore = [&](TensorId id) {
    if (id == kAbsent || known[id] || graph[id].storage != Storage::workspace) return;
    known[id] = true;
    graph.nodes.push_back({op::Reshape{graph[id].shape}, {last_written.at(graph[id].offset)}, {id}});
  };
  for (const Node& node : std::exchange(graph.nodes, {})) {
    std::ranges::for_each(node.inputs, restore);
    graph.nodes.push_back(node);
    for (const TensorId id : node.outputs) {
      known[id] = true;
      if (graph[id].storage == Storage::workspace) last_written[graph[id].offset] = id;
    }
  }
  std::ranges::for_each(plan.results, restore);
}

class Adapter {
 public:
  Adapter(Plan plan, Precision precision)
      : plan_{std::move(plan.graph), std::move(plan.results)},
        graph_(plan_.graph),
        narrow_(precision == Precision::bf16) {
    restore_views(plan_);
    plan_.half.resize(graph_.tensors.size());
    for (const Node& node : graph_.nodes) {
      if (!node.is<op::Conv, op::ConvWeightGrad>()) read_by_others_.insert(node.inputs.begin(), node.inputs.end());
    }
    read_by_others_.insert(plan_.results.begin(), plan_.results.end());
  }

  DevicePlan adapt() && {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      node_ = std::move(node);
      std::visit(*this, Op(node_.op));
      graph_.nodes.push_back(node_);
      for (Node& after : std::exchange(after_, {})) graph_.nodes.push_back(std::move(after));
    }
    for (TensorId& result : plan_.results) {
      if (plan_.half[result]) result = copy_of(result, false, Layout::plain);
    }
    place();
    return std::move(plan_);
  }

  void operator()(const op::Conv& /*conv*/) {
    fit_input(0, narrow_);
    fit_input(1, narrow_, Layout::channels_last);
    fit_input(2, false);
    fit_output(0, narrow_);
  }

  void operator()(const op::ConvInputGrad& /*grad*/) {
    fit_input(0, narrow_);
    fit_input(1, narrow_, Layout::channels_last);
    if (const TensorId addend = node_.input(2); addend != kAbsent) {
      const TensorId dx = node_.output(0);
      plan_.half[dx] = narrow_ && in_workspace(dx);
      node_.inputs.resize(2);
      node_.outputs[0] = temporary(dx, narrow_, Layout::channels_last);
      after_.push_back({op::Binary{}, {node_.output(0), addend}, {dx}, node_.name});
    }
    fit_output(0, narrow_);
  }

  void operator()(const op::ConvWeightGrad& /*grad*/) {
    fit_input(0, narrow_);
    fit_input(1, narrow_);
    const TensorId dw = node_.output(0);
    if (!fits(dw, narrow_, Layout::channels_last)) write_through_copy(0, narrow_, Layout::channels_last);
  }

  // A product with weights is an activation or its gradient. Any other may be a weight's gradient, which stays fp32.
  void operator()(const op::MatMul& /*matmul*/) {
    const auto is_weights = [&](std::size_t i) { return graph_[node_.input(i)].storage == Storage::weights; };
    const bool half = narrow_ && (is_weights(0) || is_weights(1)) && in_workspace(node_.output(0));
    fit_input(0, narrow_);
    fit_input(1, narrow_);
    fit_input(2, half);
    fit_output(0, half);
  }

  void operator()(const op::BatchNorm& /*norm*/) {
    const bool half = plan_.half[node_.input(0)];
    fit_input(0, half);
    fit_channel_input(1, 1);
    fit_channel_input(2, 0);
    fit_input(3, half);
    fit_output(0, half);
  }

  void operator()(const op::BatchNormGrad& /*grad*/) {
    const bool half = plan_.half[node_.input(1)];
    fit_input(0, half);
    fit_input(1, half);
    fit_channel_input(4, 1);
    for (std::size_t i = 0; i < node_.outputs.size(); ++i) fit_output(i, half && (i == 0 || i == 3));
  }

  void operator()(const op::Preprocess& /*preprocess*/) {
    store_output(narrow_ && !read_by_others_.contains(node_.output(0)));
  }

  void operator()(const op::Concat& /*concat*/) {
    store_output(std::ranges::all_of(node_.inputs, [&](TensorId id) { return plan_.half[id]; }));
  }

  void operator()(const op::TopKHits& /*hits*/) { fit_input(0, false); }

  /// Sums, probabilities and indices are fp32. Everything else is bf16 if it is computed from bf16.
  template <typename Other>
  void operator()(const Other& /*op*/) {
    if (node_.is<op::Sum, op::SumOverWorkers, op::Softmax, op::CrossEntropy, op::Blend, op::ScatterAdd, op::TopK>())
      return;
    store_output(std::ranges::any_of(node_.inputs, [&](TensorId id) { return id != kAbsent && plan_.half[id]; }));
  }

 private:
  bool in_workspace(TensorId id) const { return graph_[id].storage == Storage::workspace; }
  void store_output(bool half) { plan_.half[node_.output(0)] = half && in_workspace(node_.output(0)); }

  bool in_arena(TensorId id) const {
    const Storage storage = graph_[id].storage;
    return storage == Storage::weights || storage == Storage::gradients || storage == Storage::buffers;
  }

  bool fits(TensorId id, bool half, Layout layout) const {
    const bool aligned = !in_arena(id) || graph_[id].offset * sizeof(float) % kOperandAlignment == 0;
    return aligned && plan_.half[id] == half && lies_as(graph_[id], layout);
  }

  TensorId temporary(TensorId like, bool half, Layout layout) {
    const Tensor model = graph_[like];
    if (in_arena(like)) plan_.parameter_copy_bytes += round_up(model.bytes() / (half ? 2 : 1), kWorkspaceAlignment);
    plan_.half.push_back(half);
    return graph_.add({.name = model.name, .shape = model.shape, .layout = layout});
  }

  /// One copy serves all readers, so backward takes the filters that forward arranged.
  TensorId copy_of(TensorId id, bool half, Layout layout) {
    const auto [copy, is_new] = copies_.try_emplace({id, half, layout});
    if (is_new) {
      copy->second = temporary(id, half, layout);
      graph_.nodes.push_back({op::Copy{graph_[id].shape}, {id}, {copy->second}, node_.name});
    }
    return copy->second;
  }

  void fit_input(std::size_t i, bool half, std::optional<Layout> required = {}) {
    const TensorId id = node_.input(i);
    if (id == kAbsent) return;
    const Layout layout = required.value_or(graph_[id].layout);
    if (!fits(id, half, layout)) node_.inputs[i] = copy_of(id, half, layout);
  }

  void fit_channel_input(std::size_t i, float fallback) {
    if (node_.input(i) == kAbsent) {
      const std::int64_t channels = graph_[node_.input(0)].shape[1];
      node_.inputs.resize(std::max(node_.inputs.size(), i + 1), kAbsent);
      node_.inputs[i] = graph_.constant({channels}, std::vector<float>(channels, fallback));
      plan_.half.push_back(false);
    }
    fit_input(i, false);
  }

  void write_through_copy(std::size_t i, bool half, Layout layout) {
    const TensorId id = node_.output(i);
    node_.outputs[i] = temporary(id, half, layout);
    after_.push_back({op::Copy{graph_[id].shape}, {node_.output(i)}, {id}, node_.name});
  }

  void fit_output(std::size_t i, bool half) {
    const TensorId id = node_.output(i);
    if (in_workspace(id)) plan_.half[id] = half;
    if (!fits(id, half, graph_[id].layout)) write_through_copy(i, half, graph_[id].layout);
  }

  /// Placement sees a bf16 tensor as pairs of bytes: it gets its true size, and never overlays an fp32 input. Outputs
  /// in the arenas are hidden, because it would move the sources of their copies there too.
  void place() {
    Graph sized = graph_;
    for (TensorId id = 0; id < std::ssize(sized.tensors); ++id) {
      Tensor& tensor = sized.tensors[id];
      if (tensor.storage == Storage::gradients) tensor.storage = Storage::buffers;
      if (!plan_.half[id]) continue;
      tensor.type = ElementType::u8;
      tensor.shape.push_back(2);
    }
    plan_.workspace_bytes = place_tensors(sized, plan_.results);
    graph_.nodes = std::move(sized.nodes);
    for (TensorId id = 0; id < std::ssize(sized.tensors); ++id) graph_.tensors[id].offset = sized[id].offset;
  }

  DevicePlan plan_;
  Graph& graph_;
  bool narrow_;
  std::set<TensorId> read_by_others_;  // than convolutions
  std::map<std::tuple<TensorId, bool, Layout>, TensorId> copies_;
  Node node_;
  std::vector<Node> after_;
};

}  // namespace

DevicePlan adapt_plan(Plan plan, Precision precision) { return Adapter(std::move(plan), precision).adapt(); }

std::int64_t arena_count(const Graph& graph, Storage arena) {
  std::int64_t count = 0;
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.storage == arena) count = std::max(count, tensor.offset + tensor.count());
  }
  return count;
}

std::vector<Range> gradient_buckets(std::int64_t weight_count, std::int64_t smallest) {
  constexpr std::int64_t kMostGrowth = 32;
  std::vector<Range> buckets;
  for (std::int64_t begin = 0, size = smallest; begin < weight_count;
       size = std::min(2 * size, kMostGrowth * smallest)) {
    const std::int64_t end = weight_count - begin < size + smallest ? weight_count : begin + size;
    buckets.push_back({std::exchange(begin, end), end});
  }
  std::ranges::reverse(buckets);
  return buckets;
}

std::size_t nodes_before(const DevicePlan& plan, Range bucket) {
  const auto reaches_bucket = [&](TensorId id) {
    const Tensor& tensor = plan.graph[id];
    return (tensor.storage == Storage::weights || tensor.storage == Storage::gradients) &&
           tensor.offset + tensor.count() > bucket.begin;
  };
  for (std::size_t end = plan.graph.nodes.size(); end > 0; --end) {
    if (std::ranges::any_of(plan.graph.nodes[end - 1].tensors(), reaches_bucket)) return end;
  }
  return 0;
}

}  // namespace windlass::cuda
