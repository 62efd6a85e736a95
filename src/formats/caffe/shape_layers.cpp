// The layers that only move, repeat or drop values.

#include <algorithm>
#include <array>

#include "formats/caffe/layer.hpp"
#include "formats/caffe/source_layers.hpp"
#include "graph/shape_inference.hpp"

namespace windlass::caffe {
namespace {

/// `axis`, or the field that it replaced.
const char* axis_field(const Block& options, const char* legacy) {
  if (options.has(legacy) && options.has("axis")) options.refuse_at(legacy, "give either axis or {}", legacy);
  return options.has(legacy) ? legacy : "axis";
}

/// The axis of a layer that puts whole blobs one after another.
int joining_axis(Layer& layer, const Block& options, const char* field) {
  const int axis = layer.axis(options, field);
  if (axis == 0 && layer.samples == Samples::leading) layer.samples = Samples::stacked;
  return axis == 0 ? 0 : layer.sample_axis(options, field);
}

/// Where the samples are after a change of shape, unless that mixes them.
std::optional<Samples> samples_after(Samples before, const Shape& x, const Shape& y, std::int64_t batch,
                                     bool samples_second) {
  const std::int64_t rows = y.empty() ? 1 : y[0];
  const auto only_if = [](bool kept, Samples after) { return kept ? std::optional(after) : std::nullopt; };
  switch (before) {
    case Samples::absent:
      break;
    case Samples::leading:
      if (samples_second && rows == 1 && x[0] == batch) return Samples::by_step;
      return only_if(!y.empty() && rows % batch == 0, before);
    case Samples::by_step:
      return samples_second && rows == x[0] ? before : only_if(rows % (x[0] * batch) == 0, Samples::flat_steps);
    case Samples::flat_steps:
      if (samples_second && rows * batch == x[0]) return Samples::by_step;
      [[fallthrough]];
    case Samples::stacked:
      return only_if(rows % x[0] == 0, before);
  }
  return before;
}

/// At a batch of 1, the shape alone does not tell whether its second axis is the samples'.
Tops reshape_to(Layer& layer, const Block& options, const Shape& y, bool second_may_be_samples) {
  const std::int64_t batch = layer.assembly.batch();
  const Shape x = layer.shape(layer.bottoms[0]);
  const TensorId top = layer.reshape(layer.bottoms[0], y);
  const auto samples =
      samples_after(layer.samples, x, y, batch, second_may_be_samples && y.size() > 1 && y[1] == batch);
  if (!samples)
    options.refuse_at({}, "reshaping {} to {} mixes samples, which workers divide", to_string(x), to_string(y));
  layer.samples = *samples;
  return {top};
}

Tops concat(Layer& layer) {
  const Block options = layer.block.child("concat_param");
  return {layer.apply(op::Concat{joining_axis(layer, options, axis_field(options, "concat_dim"))}, layer.bottoms)};
}

Tops slice(Layer& layer) {
  const Block options = layer.block.child("slice_param");
  const char* field = axis_field(options, "slice_dim");
  const int axis = layer.time_major() && layer.axis(options, field) == 0 ? 0 : layer.sample_axis(options, field);
  const auto extent = layer.shape(layer.bottoms[0])[axis];
  const int parts = layer.block.count("top");
  Shape ends = options.all<std::int64_t>("slice_point");
  if (ends.empty()) {
    if (extent % parts != 0) refuse("{} tops do not divide the {} values of axis {}", parts, extent, axis);
    for (int i = 1; i < parts; ++i) ends.push_back(extent / parts * i);
  }
  if (std::ssize(ends) != parts - 1) options.refuse_at("slice_point", "{} tops need {} slice points", parts, parts - 1);
  ends.push_back(extent);
  Tops tops;
  for (int i = 0; i < parts; ++i)
    tops.push_back(layer.apply(op::Slice{axis, i == 0 ? 0 : ends[i - 1], ends[i]}, layer.bottoms));
  return tops;
}

Tops crop(Layer& layer) {
  const Block options = layer.block.child("crop_param");
  const int first = layer.axis(options);
  TensorId x = layer.bottoms[0];
  const Shape like = layer.shape(layer.bottoms[1]);
  if (like.size() != layer.shape(x).size()) refuse("cannot crop {} to {}", to_string(layer.shape(x)), to_string(like));
  const Shape offsets = per_axis(options, "offset", like.size() - first, 0);
  for (int axis = first; axis < std::ssize(like); ++axis) {
    const auto offset = offsets[axis - first];
    if (offset == 0 && like[axis] == layer.shape(x)[axis]) continue;
    if (axis == 0) layer.sample_axis(options);
    x = layer.apply(op::Slice{axis, offset, offset + like[axis]}, {x});
  }
  return {x};
}

Tops flatten(Layer& layer) {
  const Block options = layer.block.child("flatten_param");
  const int first = layer.axis(options);
  const int last = layer.axis(options, "end_axis");
  if (last < first) options.refuse_at("end_axis", "end_axis comes before axis");
  Shape shape = layer.shape(layer.bottoms[0]);
  shape[first] = element_count(std::span(shape).subspan(first, last - first + 1));
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return reshape_to(layer, options, shape, layer.time_major() && (first > 1 || first == last));
}

/// A first extent that the file wrote for its own batch size, at the size that is being built.
std::int64_t for_this_batch(const Layer& layer, std::int64_t extent) {
  const std::int64_t own = layer.assembly.own_batch;
  if (extent % own != 0)
    refuse("the first extent, {}, must be a multiple of the batch, {}, which workers divide", extent, own);
  return element_count(Shape{extent / own, layer.assembly.batch()});
}

Tops reshape(Layer& layer) {
  const Block options = layer.block.child("reshape_param");
  const Shape x = layer.shape(layer.bottoms[0]);
  const auto rank = std::ssize(x);
  const auto first = options.integer("axis") + (options.integer("axis") < 0 ? rank + 1 : 0);
  const auto end = options.at_least(-1, "num_axes") < 0 ? rank : first + options.integer("num_axes");
  if (first < 0 || first > end || end > rank) options.refuse_at("axis", "the input {} has no such axes", to_string(x));

  const Shape extents = options.child("shape").all<std::int64_t>("dim");
  const bool may_have_ones = first == 0 && extents.size() > 1 && layer.assembly.own_batch > 1;
  const bool samples_lead = layer.samples == Samples::leading || layer.samples == Samples::stacked;
  const bool makes_one_step = may_have_ones && extents[0] == 1 && extents[1] == -1;
  const bool moves_batch = first == 0 && samples_lead && !makes_one_step;
  Shape y(x.begin(), x.begin() + first);
  for (const auto extent : extents) {
    if (extent == 0 && y.size() >= x.size())
      options.refuse_at("shape", "the input {} has no axis {} to copy", to_string(x), y.size());
    y.push_back(extent == 0                              ? x[y.size()]
                : extent > 0 && y.empty() && moves_batch ? for_this_batch(layer, extent)
                                                         : extent);
  }
  y.insert(y.end(), x.begin() + end, x.end());
  if (const auto inferred = std::ranges::find(y, -1); inferred != y.end()) {
    *inferred = 1;
    if (std::ranges::min(y) < 0) options.refuse_at("shape", "only one extent can be -1, and none less");
    *inferred = std::max<std::int64_t>(element_count(x) / element_count(y), 1);
  }
  return reshape_to(layer, options, y, samples_lead ? makes_one_step : !(may_have_ones && extents[1] == 1));
}

Tops tile(Layer& layer) {
  const Block options = layer.block.child("tile_param");
  const int axis = joining_axis(layer, options, "axis");
  const auto tiles = options.at_least(1, "tiles");
  Shape shape = layer.shape(layer.bottoms[0]);
  const auto [outer, extent, inner] = around_axis(shape, axis);
  const TensorId blocks = layer.reshape(layer.bottoms[0], {outer, 1, extent * inner});
  const TensorId repeated = layer.apply(op::Copy{{outer, tiles, extent * inner}}, {blocks});
  shape[axis] *= tiles;
  return {layer.reshape(repeated, shape)};
}

Tops split(Layer& layer) {
  Tops tops(layer.block.count("top"), layer.bottoms[0]);
  return tops;
}

Tops silence(Layer& /*layer*/) { return {}; }

/// Beside a data layer. A net's only DummyData layers are its inputs instead.
Tops constants(Layer& layer) {
  const Block options = layer.block.child("dummy_data_param");
  const auto fillers = options.all<Block>("data_filler");
  if (fillers.size() > 1 && std::ssize(fillers) != layer.block.count("top")) {
    options.refuse_at("data_filler", "give data_filler once, or once for each top");
  }
  layer.samples = Samples::leading;
  Tops tops;
  for (Shape shape : dummy_shapes(layer.block)) {
    const Filler filler = fillers.empty() ? Filler{} : read_filler(fillers[tops.size() % fillers.size()], shape);
    if (filler.kind != Filler::Kind::constant) {
      options.refuse_at("data_filler",
                        "beside other data, DummyData must be constant; store random values with that data");
    }
    shape[0] = for_this_batch(layer, shape[0]);
    tops.push_back(layer.apply(op::Copy{shape}, {layer.graph().constant(Shape(shape.size(), 1), {filler.a})}));
  }
  return tops;
}

constexpr std::array kTypes{
    LayerType{"Concat", concat, {1, kAnyNumber}},
    LayerType{"Slice", slice, {1, 1}, {1, kAnyNumber}},
    LayerType{"Crop", crop, {2, 2}},
    LayerType{"Flatten", flatten},
    LayerType{"Reshape", reshape},
    LayerType{"Tile", tile},
    LayerType{"Split", split, {1, 1}, {1, kAnyNumber}},
    LayerType{"Silence", silence, {1, kAnyNumber}, {0, 0}},
    LayerType{"DummyData", constants, {0, 0}, {1, kAnyNumber}},
};

}  // namespace

std::span<const LayerType> shape_layers() { return kTypes; }

}  // namespace windlass::caffe
