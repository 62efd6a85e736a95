// The operators that make constants, or move elements without arithmetic.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/fail.hpp"
#include "base/portable.hpp"
#include "formats/onnx/call.hpp"

namespace windlass::onnx {
namespace {

Value known(const Array& array) { return Builder::constant(array.shape, array.numbers(), array.kind); }

std::int64_t count_of(const Shape& shape, std::size_t begin, std::size_t end) {
  return element_count(std::span(shape).subspan(begin, end - begin));
}

Shape shape_input(const Call& in, std::size_t input) {
  constexpr std::size_t kMostAxes = 16;
  if (in[input].count() > static_cast<std::int64_t>(kMostAxes))
    refuse("a shape is past the limit of {} axes", kMostAxes);
  return in.whole_numbers(input);
}

Values constant(Builder& /*b*/, const Call& in) {
  if (in.node.attributes.size() != 1) refuse("a constant has one attribute");
  const Attribute& value = in.node.attributes.begin()->second;
  if (value.form == Attribute::Form::text || value.form == Attribute::Form::other) refuse("it holds no plain numbers");
  return {known(value.array)};
}

Values constant_of_shape(Builder& b, const Call& in) {
  const auto value = in.node.attributes.find("value");
  if (value == in.node.attributes.end()) return {b.expand(Builder::scalar(0), shape_input(in, 0))};
  if (value->second.form != Attribute::Form::tensor) refuse("its value is not a tensor");
  return {b.expand(b.reshape(known(value->second.array), {}), shape_input(in, 0))};
}

Values range(Builder& b, const Call& in) {
  const double steps = std::max(std::ceil((in.number(1, 0) - in.number(0, 0)) / in.number(2, 1)), 0.0);
  if (!(steps <= kMaxElements)) refuse("the range has no end");
  const Value counted = Builder::counting(static_cast<std::int64_t>(steps), 0, 1).as(in[0].kind);
  return {b.add(b.scale(counted, in.number(2, 1)), Builder::scalar(in.number(0, 0), counted.kind))};
}

Values shape(Builder& /*b*/, const Call& in) {
  const Shape& whole = in[0].shape;
  const auto bound = [rank = std::ssize(whole)](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t begin = bound(in.integer("start", 0));
  const std::int64_t end = std::max(begin, bound(in.integer("end", in[0].rank())));
  return {Builder::constant({end - begin}, {whole.begin() + begin, whole.begin() + end}, Kind::integer)};
}

Values size(Builder& /*b*/, const Call& in) {
  return {Builder::scalar(static_cast<double>(in[0].count()), Kind::integer)};
}

Values reshape(Builder& b, const Call& in) {
  Shape shape = shape_input(in, 1);
  for (std::size_t i = 0; i < std::min(shape.size(), in[0].shape.size()) && !in.flag("allowzero"); ++i) {
    if (shape[i] == 0) shape[i] = in[0].shape[i];
  }
  if (const auto rest = std::ranges::find(shape, -1); rest != shape.end()) {
    *rest = 1;
    *rest = in[0].count() / std::max<std::int64_t>(element_count(shape), 1);
  }
  return {b.reshape(in[0], shape)};
}

Values flatten(Builder& b, const Call& in) {
  const Shape& shape = in[0].shape;
  const int axis = in.integer("axis", 1) == in[0].rank() ? in[0].rank() : in.axis(1);
  return {b.reshape(in[0], {count_of(shape, 0, axis), count_of(shape, axis, shape.size())})};
}

Values squeeze(Builder& b, const Call& in) {
  const auto axes = axes_within(in.whole_numbers(1), in[0].rank());
  Shape shape;
  for (int axis = 0; axis < in[0].rank(); ++axis) {
    if (in.has(1) ? std::ranges::count(axes, axis) == 0 : in[0].shape[axis] != 1) shape.push_back(in[0].shape[axis]);
  }
  return {b.reshape(in[0], shape)};
}

Values unsqueeze(Builder& b, const Call& in) {
  const Shape added = shape_input(in, 1);
  auto axes = axes_within(added, in[0].rank() + static_cast<int>(added.size()));
  std::ranges::sort(axes);
  Shape shape = in[0].shape;
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return {b.reshape(in[0], shape)};
}

Values transpose(Builder& b, const Call& in) {
  Shape reversed(in[0].rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return {b.transpose(in[0], axes_within(in.integers("perm", reversed), in[0].rank()))};
}

Values expand(Builder& b, const Call& in) { return {b.expand(in[0], shape_input(in, 1))}; }
Values concat(Builder& b, const Call& in) { return {b.concat(in.all(), in.axis({}))}; }

Values tile(Builder& b, const Call& in) {
  const Shape repeats = shape_input(in, 1);
  if (repeats.size() != in[0].shape.size()) refuse("it needs one count for each axis");
  Value x = in[0];
  for (int axis = 0; axis < x.rank(); ++axis) {
    Shape whole = x.shape;
    Shape apart = whole;
    apart.insert(apart.begin() + axis, 1);
    x = b.reshape(x, apart);
    apart[axis] = repeats[axis];
    x = b.expand(x, apart);
    whole[axis] *= repeats[axis];
    x = b.reshape(x, whole);
  }
  return {x};
}

Values split(Builder& b, const Call& in) {
  const int axis = in.axis(0);
  const std::int64_t extent = in[0].shape[axis];
  const auto count = std::ssize(in.node.outputs);
  const Shape sizes = in.has(1) ? in.whole_numbers(1) : Shape(count, ceil_div(extent, count));
  Values parts;
  std::int64_t begin = 0;
  for (const std::int64_t length : sizes) {
    if (length < 0 || (in.has(1) && begin + length > extent)) refuse("the parts do not make up {}", extent);
    const std::int64_t end = std::min(begin + length, extent);
    parts.push_back(b.slice(in[0], axis, std::exchange(begin, end), end));
  }
  return parts;
}

Values slice(Builder& b, const Call& in) {
  const Shape starts = shape_input(in, 1);
  const Shape ends = shape_input(in, 2);
  const Shape steps = in.has(4) ? in.whole_numbers(4) : Shape(starts.size(), 1);
  const auto axes = in.has(3) ? axes_within(in.whole_numbers(3), in[0].rank())
                              : axes_from(0, std::min(in[0].rank(), static_cast<int>(starts.size())));
  if (ends.size() != starts.size() || steps.size() != starts.size() || axes.size() != starts.size()) {
    refuse("its starts, ends, axes and steps differ in number");
  }
  Value x = in[0];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t extent = x.shape[axes[i]];
    const std::int64_t step = steps[i];
    if (step == 0) refuse("a step is 0");
    const auto bound = [&](std::int64_t place, std::int64_t lowest) {
      return std::min(std::max(place < 0 ? place + extent : place, lowest), step > 0 ? extent : extent - 1);
    };
    const std::int64_t begin = bound(starts[i], 0);
    const std::int64_t end = bound(ends[i], step > 0 ? 0 : -1);
    if (step == 1) {
      x = b.slice(x, axes[i], begin, std::max(begin, end));
      continue;
    }
    check_resampled_extent(extent);
    Shape places;
    for (std::int64_t place = begin; step > 0 ? place < end : place > end; place += step) places.push_back(place);
    x = b.pick(x, axes[i], places);
  }
  return {x};
}

/// The place in an axis of `extent` that a padded place shows, or -1 for the constant.
std::int64_t padded_from(std::string_view mode, std::int64_t place, std::int64_t extent) {
  const auto wrapped = [&](std::int64_t period) { return (place % period + period) % period; };
  if (place >= 0 && place < extent) return place;
  if (mode == "constant" || extent == 0) return -1;
  if (mode == "wrap") return wrapped(extent);
  if (mode == "edge" || extent == 1) return place < 0 ? 0 : extent - 1;
  return std::min(wrapped(2 * extent - 2), 2 * extent - 2 - wrapped(2 * extent - 2));
}

Values pad(Builder& b, const Call& in) {
  const auto mode = in.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const auto axes = in.has(3) ? axes_within(in.whole_numbers(3), in[0].rank()) : axes_from(0, in[0].rank());
  const Shape pads = in.whole_numbers(1);
  if (pads.size() != 2 * axes.size()) refuse("it needs two pads for each axis");
  Value x = in[0];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (pads[i] == 0 && pads[i + axes.size()] == 0) continue;
    const std::int64_t extent = x.shape[axes[i]];
    check_resampled_extent(extent + pads[i] + pads[i + axes.size()]);
    Shape places;
    std::vector<double> border;
    for (std::int64_t place = -pads[i]; place < extent + pads[i + axes.size()]; ++place) {
      border.push_back(places.emplace_back(padded_from(mode, place, extent)) < 0 ? in.number(2, 0) : 0);
    }
    Shape along(x.rank(), 1);
    along[axes[i]] = std::ssize(places);
    x = b.add(b.pick(x, axes[i], places), Builder::constant(along, border, x.kind));
  }
  return {x};
}

/// Counts a negative index from the end.
Value from_start(Builder& b, const Value& indices, std::int64_t extent) {
  return b.add(indices, b.scale(b.greater(Builder::scalar(0), indices).as(Kind::integer), static_cast<double>(extent)));
}

Values gather(Builder& b, const Call& in) {
  const int axis = in.axis(0);
  const std::int64_t extent = in[0].shape[axis];
  if (in[1].known) {
    Shape places = in.whole_numbers(1);
    for (std::int64_t& place : places) {
      if (place < -extent || place >= extent) refuse("the index {} is outside an axis of {}", place, extent);
      if (place < 0) place += extent;
    }
    Shape shape = in[0].shape;
    shape.insert(shape.erase(shape.begin() + axis), in[1].shape.begin(), in[1].shape.end());
    return {b.reshape(b.pick(in[0], axis, places), shape)};
  }
  check_resampled_extent(extent);
  // Indices straight from the data are checked by the host, which names the sample.
  const bool from_data = b.producer(b.before_reshaping(in[1]).tensor) == nullptr;
  const Value rows = b.emit(op::Gather{axis}, {in[0], from_data ? in[1] : from_start(b, in[1], extent)});
  const auto& padding_rows = in.context.roles.padding_rows;
  const auto padding = padding_rows.find(in.node.inputs[0]);
  if (padding == padding_rows.end() || !in.context.training) return {rows};
  Shape each_row = in[1].shape;
  each_row.push_back(1);
  const Value is_padding = b.equal(b.reshape(in[1], each_row), Builder::scalar(static_cast<double>(padding->second)));
  return {b.where(is_padding, b.detach(rows), rows)};
}

/// As a masked sum, which is cheap for its usual use: one index along the axis.
Values gather_elements(Builder& b, const Call& in) {
  const int axis = in.axis(0);
  if (in[1].rank() != in[0].rank()) refuse("the indices must have the rank of the data");
  Value x = in[0];
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x = b.slice(x, other, 0, std::min(x.shape[other], in[1].shape[other]));
  }
  const auto with_axis_at = [&](const Value& value, int place) {
    Shape shape = value.shape;
    shape.insert(shape.begin() + place, 1);
    return b.reshape(value, shape);
  };
  const Value indices = with_axis_at(from_start(b, in[1], x.shape[axis]), axis + 1);
  const Value chosen = b.equal(indices, Builder::counting(x.shape[axis], axis + 1, x.rank() + 1));
  return {b.reshape(b.sum(b.where(chosen, with_axis_at(x, axis), Builder::scalar(0)), {axis + 1}), in[1].shape)};
}

Values one_hot(Builder& b, const Call& in) {
  const int axis = axis_within(in.integer("axis", -1), in[0].rank() + 1);
  const Shape depth = in.whole_numbers(1);
  const std::vector<double> values = in.numbers(2);
  if (depth.size() != 1 || values.size() != 2) refuse("it needs one depth and two values");
  Shape shape = in[0].shape;
  shape.insert(shape.begin() + axis, 1);
  const Value hot =
      b.equal(b.reshape(from_start(b, in[0], depth[0]), shape), Builder::counting(depth[0], axis, in[0].rank() + 1));
  return {b.where(hot, Builder::scalar(values[1], in[2].kind), Builder::scalar(values[0], in[2].kind))};
}

Values triangle(Builder& b, const Call& in) {
  if (in[0].rank() < 2) refuse("it needs a matrix");
  const Value above =
      b.subtract(Builder::counting(in[0].shape.rbegin()[0], 1, 2), Builder::counting(in[0].shape.rbegin()[1], 0, 2));
  const Value diagonal = Builder::scalar(in.number(1, 0));
  const Value dropped = in.flag("upper", true) ? b.greater(diagonal, above) : b.greater(above, diagonal);
  return {b.where(b.is_zero(dropped), in[0], Builder::scalar(0))};
}

template <bool kToSpace>
Values shuffle_pixels(Builder& b, const Call& in) {
  constexpr std::int64_t kLargestBlock = 1 << 12;
  const std::int64_t k = in.integer("blocksize");
  if (in[0].rank() != 4 || k < 1 || k > kLargestBlock)
    refuse("it needs images, and a block size from 1 to {}", kLargestBlock);
  const Shape& s = in[0].shape;
  const auto moved = [&](const Shape& apart, const std::vector<int>& axes, const Shape& whole) {
    return Values{b.reshape(b.transpose(b.reshape(in[0], apart), axes), whole)};
  };
  const bool channel_first = in.choice("mode", {"DCR", "CRD"}) == "CRD";
  if (!kToSpace) {
    return moved({s[0], s[1], s[2] / k, k, s[3] / k, k},
                 channel_first ? std::vector{0, 1, 3, 5, 2, 4} : std::vector{0, 3, 5, 1, 2, 4},
                 {s[0], s[1] * k * k, s[2] / k, s[3] / k});
  }
  const Shape whole{s[0], s[1] / (k * k), s[2] * k, s[3] * k};
  if (channel_first) return moved({s[0], whole[1], k, k, s[2], s[3]}, {0, 1, 4, 2, 5, 3}, whole);
  return moved({s[0], k, k, whole[1], s[2], s[3]}, {0, 3, 4, 1, 5, 2}, whole);
}

constexpr std::array kOperators{
    Operator{"Concat", concat},
    Operator{"Constant", constant},
    Operator{"ConstantOfShape", constant_of_shape, 0b1},
    Operator{"DepthToSpace", shuffle_pixels<true>},
    Operator{"Expand", expand, 0b10},
    Operator{"Flatten", flatten},
    Operator{"Gather", gather},
    Operator{"GatherElements", gather_elements},
    Operator{"OneHot", one_hot, 0b111},
    Operator{"Pad", pad, 0b1110},
    Operator{"Range", range, 0b111},
    Operator{"Reshape", reshape, 0b10},
    Operator{"Shape", shape, 0b1},
    Operator{"Size", size, 0b1},
    Operator{"Slice", slice, 0b11110},
    Operator{"SpaceToDepth", shuffle_pixels<false>},
    Operator{"Split", split, 0b10},
    Operator{"Squeeze", squeeze},
    Operator{"Tile", tile, 0b10},
    Operator{"Transpose", transpose},
    Operator{"Trilu", triangle},
    Operator{"Unsqueeze", unsqueeze},
};

}  // namespace

std::span<const Operator> shape_operators() { return kOperators; }

}  // namespace windlass::onnx
