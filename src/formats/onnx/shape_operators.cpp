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

/// The last parts may be shorter than asked.
Values parts_of(Builder& b, const Value& x, int axis, const Shape& sizes) {
  Values parts;
  std::int64_t begin = 0;
  for (const std::int64_t length : sizes) {
    const std::int64_t end = std::min(begin + length, x.shape[axis]);
    parts.push_back(b.slice(x, axis, std::exchange(begin, end), end));
  }
  return parts;
}

Shape listed_sizes(const Call& in, std::int64_t extent) {
  Shape sizes = in.whole_numbers(1);
  std::int64_t left = extent;
  for (const std::int64_t length : sizes) {
    if (length < 0 || length > left) refuse("the parts do not make up {}", extent);
    left -= length;
  }
  return sizes;
}

Values split(Builder& b, const Call& in) {
  const int axis = in.axis(0);
  const std::int64_t extent = in[0].shape[axis];
  const auto count = std::ssize(in.node.outputs);
  return parts_of(b, in[0], axis, in.has(1) ? listed_sizes(in, extent) : Shape(count, ceil_div(extent, count)));
}

/// Returns the sequence's items. The lowering keeps them, and gives each SequenceAt its own in place of the sequence.
Values split_to_sequence(Builder& b, const Call& in) {
  constexpr std::int64_t kMostParts = 1 << 16;
  const int axis = in.axis(0);
  const std::int64_t extent = in[0].shape[axis];
  if (in.has(1) && in[1].rank() > 0) return parts_of(b, in[0], axis, listed_sizes(in, extent));
  const std::int64_t length = in.has(1) ? in.whole_numbers(1).front() : 1;
  if (length < 1 || extent / length > kMostParts) refuse("cannot cut an axis of {} into parts of {}", extent, length);
  Values parts = parts_of(b, in[0], axis, Shape(ceil_div(extent, length), length));
  if (in.has(1) || in.flag("keepdims", true)) return parts;
  Shape shape = in[0].shape;
  shape.erase(shape.begin() + axis);
  for (Value& part : parts) part = b.reshape(part, shape);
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
    Operator{"Pad", pad, 0b1110},
    Operator{"Range", range, 0b111},
    Operator{"Reshape", reshape, 0b10},
    Operator{"SequenceAt", [](Builder&, const Call& in) { return Values{in[0]}; }, 0b10},
    Operator{"Shape", shape, 0b1},
    Operator{"Size", size, 0b1},
    Operator{"Slice", slice, 0b11110},
    Operator{"SpaceToDepth", shuffle_pixels<false>},
    Operator{"Split", split, 0b10},
    Operator{"SplitToSequence", split_to_sequence, 0b10},
    Operator{"Squeeze", squeeze},
    Operator{"Tile", tile, 0b10},
    Operator{"Transpose", transpose},
    Operator{"Trilu", triangle},
    Operator{"Unsqueeze", unsqueeze},
};

}  // namespace

std::span<const Operator> shape_operators() { return kOperators; }

}  // namespace windlass::onnx
