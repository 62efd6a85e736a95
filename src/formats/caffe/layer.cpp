#include "formats/caffe/layer.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace windlass::caffe {
namespace {

/// Of the entries that share a parameter, any may give a multiplier, and those that do must agree.
float multiplier(const Block& param, const SharedParams& shared, const char* field) {
  std::optional<float> value = param.given<float>(field);
  const auto [first, last] = shared.equal_range(param.text("name"));
  for (auto sharer = first; sharer != last; ++sharer) {
    const Block& other = sharer->second;
    if (!other.has(field)) continue;
    if (value && *value != other.real(field)) {
      other.refuse_at(field, "the shared parameter {} has both {} and {} as its {}", sharer->first, *value,
                      other.real(field), field);
    }
    value = other.real(field);
  }
  return value.value_or(1);
}

std::string create(Assembly& assembly, Parameter parameter, const std::optional<Block>& param) {
  BlobRegistry& registry = assembly.registry;
  if (param && parameter.kind == Parameter::Kind::trained) {
    parameter.rate_multiplier = multiplier(*param, assembly.shared_params, "lr_mult");
    parameter.decay_multiplier = multiplier(*param, assembly.shared_params, "decay_mult");
  }
  if (parameter.rate_multiplier == 0 || registry.training_is_bound) parameter.kind = Parameter::Kind::frozen;
  return registry.table.add(std::move(parameter)).name;
}

bool keeps_values(const Node& node) {
  const auto* steps = std::get_if<op::Preprocess>(&node.op);
  if (steps == nullptr) return node.is<op::Reshape, op::Transpose>();
  return steps->crop.empty() && steps->scale == 1 && node.input(2) == kAbsent;
}

}  // namespace

TensorId Layer::apply(Op op, std::vector<TensorId> inputs) const {
  return graph().apply(std::move(op), std::move(inputs), name);
}

TensorId Layer::reshape(TensorId x, const Shape& wanted) const {
  return shape(x) == wanted ? x : apply(op::Reshape{wanted}, {x});
}

TensorId Layer::stop_gradient(TensorId x) const {
  return apply(op::Reshape{.shape = shape(x), .stops_gradient = true}, {x});
}

TensorId Layer::swap_leading_axes(TensorId x) const {
  if (shape(x).size() < 2) x = rows_of(x);
  op::Transpose swap{std::vector<int>(shape(x).size())};
  std::iota(swap.axes.begin(), swap.axes.end(), 0);
  std::swap(swap.axes[0], swap.axes[1]);
  return apply(swap, {x});
}

TensorId Layer::rows_of(TensorId x) const {
  const Shape whole = shape(x);
  if (whole.empty()) refuse("a bottom has no batch axis");
  return reshape(x, {whole[0], element_count(whole) / whole[0]});
}

TensorId Layer::unary(op::UnaryFunction function, TensorId x, float alpha) const {
  return apply(op::Unary{function, alpha}, {x});
}
TensorId Layer::add(TensorId a, TensorId b) const { return apply(op::Binary{op::BinaryFunction::add}, {a, b}); }
TensorId Layer::subtract(TensorId a, TensorId b) const {
  return apply(op::Binary{op::BinaryFunction::subtract}, {a, b});
}
TensorId Layer::multiply(TensorId a, TensorId b) const {
  return apply(op::Binary{op::BinaryFunction::multiply}, {a, b});
}

TensorId Layer::with_number(op::BinaryFunction function, TensorId x, float number) const {
  return apply(op::Binary{function}, {x, graph().constant(Shape(shape(x).size(), 1), {number})});
}

TensorId Layer::affine(TensorId x, float scale, float shift) const {
  if (scale != 1) x = unary(op::UnaryFunction::scale, x, scale);
  return shift == 0 ? x : with_number(op::BinaryFunction::add, x, shift);
}

TensorId Layer::sum_from(TensorId x, int first) const {
  Shape kept = shape(x);
  std::fill(kept.begin() + first, kept.end(), 1);
  return apply(op::Sum{kept}, {x});
}

TensorId Layer::with_slope(TensorId value, TensorId slope, TensorId x) const {
  const TensorId zero = subtract(x, stop_gradient(x));
  const TensorId change = multiply(zero, stop_gradient(slope));
  return add(stop_gradient(value), change);
}

std::optional<std::size_t> Layer::field_behind(TensorId x) const {
  const Net& net = assembly.net;
  for (const Node& node : std::views::reverse(net.graph.nodes)) {
    if (node.output(0) == x && keeps_values(node)) x = node.input(0);
  }
  const auto found = std::ranges::find(net.fields, x);
  if (found == net.fields.end()) return std::nullopt;
  return found - net.fields.begin();
}

int Layer::axis(const Block& options, std::string_view field) const {
  const Shape x = shape(bottoms.front());
  const auto rank = std::ssize(x);
  const auto given = options.integer(field);
  if (given < -rank || given >= rank) options.refuse_at(field, "the input {} has no axis {}", to_string(x), given);
  return static_cast<int>(given < 0 ? given + rank : given);
}

int Layer::sample_axis(const Block& options, std::string_view field) const {
  const int found = axis(options, field);
  if (found == 0 || (found == 1 && time_major()))
    options.refuse_at(field, "this layer cannot work along the batch axis, which workers divide");
  return found;
}

TensorId Layer::once_per_own_batch(TensorId sum) const {
  if (samples != Samples::absent) return sum;
  return affine(sum, static_cast<float>(assembly.batch()) / static_cast<float>(assembly.own_batch));
}

TensorId Layer::parameter(const Shape& blob_shape, const Filler& filler, Parameter::Kind kind) {
  BlobRegistry& registry = assembly.registry;
  const auto index = blobs.size();
  std::optional<Block> param;
  if (std::cmp_less(index, block.count("param"))) param = block.get<Block>("param", static_cast<int>(index));
  const std::string shared_name = param ? param->text("name") : "";

  std::string found;
  if (const LayerBlobs* known = registry.find(name)) {
    if (index >= known->blobs.size()) refuse("the layer has more blobs than it has in the other phase");
    found = known->blobs[index].parameter;
  } else if (const auto sharer = registry.shared.find(shared_name); sharer != registry.shared.end()) {
    found = sharer->second;
  } else {
    found = create(assembly, {fmt::format("{}/{}", name, index), blob_shape, kind, filler}, param);
  }
  if (!shared_name.empty()) registry.shared.emplace(shared_name, found);

  const Parameter& stored = *registry.table.find(found);
  const bool permissive = param && param->text("share_mode") == "PERMISSIVE";
  if (permissive ? stored.count() != element_count(blob_shape) : stored.shape != blob_shape) {
    refuse("blob {} would be {} here, but it is shared with {}, which is {}", index, to_string(blob_shape), found,
           to_string(stored.shape));
  }
  if (kind == Parameter::Kind::running && stored.kind != kind) {
    refuse("blob {} holds running statistics, but it is shared with {}, which does not", index, found);
  }
  blobs.push_back({found, blob_shape});
  return reshape(graph().parameter(stored), blob_shape);
}

TensorId Layer::learned(const Shape& blob_shape, const Block& filler) {
  return parameter(blob_shape, read_filler(filler, blob_shape));
}

const LayerType* find_layer_type(std::string_view name) {
  for (const auto types :
       {weighted_layers(), recurrent_layers(), element_layers(), region_layers(), shape_layers(), loss_layers()}) {
    const auto found = std::ranges::find(types, name, &LayerType::name);
    if (found != types.end()) return &*found;
  }
  return nullptr;
}

}  // namespace windlass::caffe
