#include "formats/onnx/rebatch.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>

#include "base/fail.hpp"
#include "graph/shape_inference.hpp"

namespace windlass::onnx {
namespace {

/// Where the batch is in a tensor: its axis has the extent outer * batch * something.
struct Place {
  int axis = 0;
  std::int64_t outer = 1;

  bool operator==(const Place&) const = default;
};

using MaybePlace = std::optional<Place>;

/// One rule for each op: it fits the op to the new batch, and returns the batch's place in the output.
class Rebatching {
 public:
  Rebatching(const Draft& draft, std::span<const TensorId> inputs, Net& net)
      : draft_(draft),
        old_(draft.graph),
        net_(net),
        batch_(net.graph[net.positions].count()),
        tensors_(old_.tensors.size(), kAbsent),
        places_(old_.tensors.size()),
        producers_(old_.tensors.size()) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      tensors_[old_.feeds.at(i)] = inputs[i];
      places_[old_.feeds[i]] = Place{};
    }
  }

  void copy(const Node& node) {
    node_ = &node;
    inputs_.clear();
    for (const TensorId id : node.inputs) inputs_.push_back(id == kAbsent ? kAbsent : counterpart(id));
    for (const TensorId id : node.outputs) producers_[id] = &node;
    if (node.is<op::Dropout>()) {
      drop_out();
      return;
    }

    Op op = node.op;
    if (auto* blend = std::get_if<op::Blend>(&op); blend != nullptr && blend->unbiases) {
      const Tensor& x = net_.graph[tensors_[producers_[node.input(1)]->input(0)]];
      const std::int64_t values = x.count() / x.shape[1];
      blend->gain *= unbiasing_factor(static_cast<double>(values));
    }
    const MaybePlace result = first_place() ? MaybePlace(std::visit(*this, op)) : std::nullopt;
    const auto outputs = net_.graph.apply_all(std::move(op), inputs_, node.name);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      tensors_[node.outputs[i]] = outputs[i];
      if (i == 0 || node.is<op::TopK>()) places_[node.outputs[i]] = result;
    }
  }

  TensorId with_batch_first(TensorId id) {
    if (!places_[id]) return kAbsent;
    if (places_[id] == Place{} && old_[id].shape[0] == draft_.batch) return tensors_[id];
    node_ = producers_[id];
    const auto [axis, outer] = *places_[id];
    Shape shape = old_[id].shape;
    shape[axis] /= draft_.batch;
    if (shape[axis] == 1) shape.erase(shape.begin() + axis);
    shape.insert(shape.begin(), batch_);
    return reshaped(swapped(reshaped(tensors_[id], around(id, *places_[id], batch_))), shape);
  }

  Place operator()(const op::Unary& /*unary*/) const { return *place(0); }
  Place operator()(const op::Binary& /*binary*/) { return align(*first_place(), true); }
  Place operator()(const op::Concat& concat) { return align(apart_from(*first_place(), concat.axis), false); }
  Place operator()(const op::Slice& slice) const { return apart_from(*place(0), slice.axis); }
  Place operator()(const op::Resample& resample) const { return apart_from(*place(0), resample.axis); }
  Place operator()(const op::Softmax& softmax) const { return apart_from(*place(0), softmax.axis); }
  Place operator()(const op::TopK& top) const { return apart_from(*place(0), top.axis); }
  Place operator()(op::Sum& sum) const { return keep_extent(sum.shape); }
  Place operator()(op::Copy& copy) const { return keep_extent(copy.shape); }

  Place operator()(const op::Transpose& transpose) const {
    return {static_cast<int>(std::ranges::find(transpose.axes, place(0)->axis) - transpose.axes.begin()),
            place(0)->outer};
  }

  Place operator()(op::Reshape& reshape) const {
    const Place found = reshape.shape == input(0).shape ? *place(0) : place_within(reshape.shape);
    reshape.shape[found.axis] = reshape.shape[found.axis] / draft_.batch * batch_;
    return found;
  }

  Place operator()(const op::MatMul& product) {
    const int last = input(0).rank() - 1;
    if (place(2)) refuse_mixing();
    if (first_place()->axis < last - 1) return align(*first_place(), true);
    if (place(0) && !place(1) && place(0)->axis == (product.transpose_a ? last : last - 1))
      return {last - 1, place(0)->outer};
    if (place(0) || place(1)->axis != (product.transpose_b ? last - 1 : last) || node_->input(2) != kAbsent)
      refuse_mixing();
    return {last, place(1)->outer};
  }

  Place operator()(const op::Gather& gather) const {
    if (place(0) && place(1)) refuse_mixing();
    if (place(1)) return {gather.axis + place(1)->axis, place(1)->outer};
    const auto [axis, outer] = apart_from(*place(0), gather.axis);
    return {axis < gather.axis ? axis : axis + input(1).rank() - 1, outer};
  }

  Place operator()(op::ConvInputGrad& transposed) const {
    transposed.input_shape[0] = net_.graph[inputs_[0]].shape[0];
    return sample_by_sample();
  }

  /// Convolution, pooling and normalisation.
  template <typename Other>
  Place operator()(const Other& /*op*/) const {
    return sample_by_sample();
  }

 private:
  const Tensor& input(std::size_t i) const { return old_[node_->input(i)]; }
  MaybePlace place(std::size_t i) const { return node_->input(i) == kAbsent ? std::nullopt : places_[node_->input(i)]; }

  MaybePlace first_place() const {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (place(i)) return place(i);
    }
    return std::nullopt;
  }

  [[noreturn]] void refuse_mixing() const {
    if (draft_.baked) {
      refuse(
          "node '{}': the file fixes the batch at {}, and here it mixes samples or the batch axis is ambiguous. Export "
          "with dynamic_shapes that free the first axis, as windlass_torch.export does",
          node_->name, draft_.batch);
    }
    refuse(
        "node '{}': it mixes different samples, so the result would depend on how workers share the batch. Give each "
        "sample a value of its own, as with reduction=\"none\"; the mean over the batch is taken for you",
        node_->name);
  }

  TensorId counterpart(TensorId id) {
    if (tensors_[id] == kAbsent && old_[id].storage != Storage::feed) tensors_[id] = net_.graph.add(old_[id]);
    return tensors_[id];
  }

  Place apart_from(Place place, int axis) const {
    if (place.axis == axis) refuse_mixing();
    return place;
  }

  Place sample_by_sample() const {
    if (!place(0) || place(0)->axis != 0 || place(1) || place(2)) refuse_mixing();
    return *place(0);
  }

  Place keep_extent(Shape& shape) const {
    const int axis = place(0)->axis;
    if (shape[axis] != input(0).shape[axis]) refuse_mixing();
    shape[axis] = net_.graph[inputs_[0]].shape[axis];
    return *place(0);
  }

  /// A batch of 1 fits several axes. Any choice is right if no later op mixes along it, so this takes the likeliest.
  Place place_within(const Shape& shape) const {
    const std::int64_t before = around(node_->input(0), *place(0), draft_.batch)[0];
    std::vector<Place> fitting;
    std::int64_t passed = 1;
    for (int axis = 0; axis < std::ssize(shape); passed *= shape[axis++]) {
      if (before % passed != 0 || passed * shape[axis] % (before * draft_.batch) != 0) continue;
      if (shape[axis] == draft_.batch) return {axis, 1};
      if (fitting.empty() || axis + 1 < std::ssize(shape)) fitting.push_back({axis, before / passed});
    }
    if (fitting.empty()) refuse_mixing();
    return fitting.back();
  }

  /// An old tensor's shape as [before, batch, after].
  Shape around(TensorId id, Place place, std::int64_t batch) const {
    const auto [outer, extent, inner] = around_axis(old_[id].shape, place.axis);
    return {outer * place.outer, batch, extent / (place.outer * draft_.batch) * inner};
  }

  TensorId emit(Op op, std::vector<TensorId> inputs) const {
    return net_.graph.apply(std::move(op), std::move(inputs), node_ == nullptr ? "" : node_->name);
  }

  TensorId reshaped(TensorId x, const Shape& shape) const {
    if (net_.graph[x].shape == shape) return x;
    const Node* last = net_.graph.nodes.empty() ? nullptr : &net_.graph.nodes.back();
    const auto* before = last != nullptr && last->output(0) == x ? std::get_if<op::Reshape>(&last->op) : nullptr;
    return before == nullptr || before->stops_gradient ? emit(op::Reshape{shape}, {x})
                                                       : reshaped(last->input(0), shape);
  }

  /// Exchanges the first two of three axes.
  TensorId swapped(TensorId x) const {
    const Shape shape = net_.graph[x].shape;
    if (shape[0] == 1 || shape[1] == 1) return reshaped(x, {shape[1], shape[0], shape[2]});
    return emit(op::Transpose{{1, 0, 2}}, {x});
  }

  /// Whether a tensor that no input leads to is the same for each sample.
  bool is_uniform(TensorId id, Place place) const {
    const Tensor& tensor = old_[id];
    if (draft_.batch == 1) return true;
    if (tensor.storage != Storage::constant) {
      const Node* node = producers_[id];
      if (node == nullptr) return false;
      return !draft_.baked || (node->is<op::Copy>() && old_[node->input(0)].shape[place.axis] == 1);
    }
    return repeats_for_each_sample(tensor, draft_.batch, around(id, place, draft_.batch)[2]);
  }

  /// Gives such a tensor, which has the old batch's extent, the new one's.
  TensorId spread(TensorId id, Place place) const {
    Shape shape = old_[id].shape;
    if (shape[place.axis] % (place.outer * draft_.batch) != 0 || !is_uniform(id, place)) refuse_mixing();
    if (batch_ == draft_.batch) return tensors_[id];
    const TensorId one = emit(op::Slice{1, 0, 1}, {reshaped(tensors_[id], around(id, place, draft_.batch))});
    shape[place.axis] = shape[place.axis] / draft_.batch * batch_;
    return reshaped(emit(op::Copy{around(id, place, batch_)}, {one}), shape);
  }

  /// Gives all operands the batch in one place.
  Place align(Place wanted, bool broadcasts) {
    const std::int64_t extent = old_[node_->output(0)].shape[wanted.axis];
    for (std::size_t i = 0; i < (broadcasts ? 2 : inputs_.size()); ++i) {
      const std::int64_t own = input(i).shape[wanted.axis];
      if (place(i) && (place(i) != wanted || own != extent)) refuse_mixing();
      if (!place(i) && !(broadcasts && own == 1)) inputs_[i] = spread(node_->input(i), wanted);
    }
    return wanted;
  }

  /// A mask belongs to a sample, so the op needs a row for each.
  void drop_out() {
    const Place at = place(0).value_or(Place{});
    const TensorId x = place(0) ? inputs_[0] : spread(node_->input(0), at);
    const Shape shape = net_.graph[x].shape;
    const bool has_rows = at == Place{} && shape[0] == batch_;
    const TensorId rows = has_rows ? x : swapped(reshaped(x, around(node_->input(0), at, batch_)));
    const TensorId y = emit(node_->op, {rows, net_.positions});
    tensors_[node_->output(0)] = has_rows ? y : reshaped(swapped(y), shape);
    places_[node_->output(0)] = at;
  }

  const Draft& draft_;
  const Graph& old_;
  Net& net_;
  std::int64_t batch_;
  std::vector<TensorId> tensors_;  // these three are by old tensor
  std::vector<MaybePlace> places_;
  std::vector<const Node*> producers_;
  const Node* node_ = nullptr;
  std::vector<TensorId> inputs_;  // the node's new ones
};

}  // namespace

std::vector<const Node*> live_nodes(const Draft& draft) {
  std::vector<bool> needed(draft.graph.tensors.size());
  for (const TensorId id : draft.outputs) needed[id] = true;
  std::vector<const Node*> live;
  for (const Node& node : std::views::reverse(draft.graph.nodes)) {
    if (!node.outputs.empty() && std::ranges::none_of(node.outputs, [&](TensorId id) { return needed[id]; })) continue;
    for (const TensorId id : node.tensors()) needed[id] = true;
    live.push_back(&node);
  }
  std::ranges::reverse(live);
  return live;
}

bool repeats_for_each_sample(const Tensor& constant, std::int64_t batch, std::int64_t after) {
  for (std::int64_t i = 0; i < constant.count(); ++i) {
    if ((*constant.values)[i] != (*constant.values)[i - i / after % batch * after]) return false;
  }
  return true;
}

std::vector<TensorId> rebatch(const Draft& draft, std::span<const TensorId> inputs, Net& net) {
  Rebatching rebatching(draft, inputs, net);
  for (const Node* node : live_nodes(draft)) rebatching.copy(*node);
  std::vector<TensorId> outputs;
  outputs.reserve(draft.outputs.size());
  for (const TensorId id : draft.outputs) outputs.push_back(rebatching.with_batch_first(id));
  return outputs;
}

}  // namespace windlass::onnx
