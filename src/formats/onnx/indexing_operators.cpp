// The operators that read, write or find elements by their indices.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/fail.hpp"
#include "formats/onnx/call.hpp"

namespace windlass::onnx {
namespace {

Value whole(std::int64_t number) { return Builder::scalar(static_cast<double>(number), Kind::integer); }

/// Counts a negative index from the end.
Value from_start(Builder& b, const Value& indices, std::int64_t extent) {
  return b.add(indices, b.multiply(b.greater(whole(0), indices).as(Kind::integer), whole(extent)));
}

/// The same for indices that are known at load.
Shape places_within(const Value& indices, std::int64_t extent) {
  Shape places;
  const auto bound = static_cast<double>(extent);
  for (const double index : *indices.known) {
    if (!(index >= -bound && index < bound)) refuse("the index {} is outside an axis of {}", index, extent);
    places.push_back(static_cast<std::int64_t>(std::floor(index)) + (index < 0 ? extent : 0));
  }
  return places;
}

/// Makes the axes from `first` to before `end` one, which has the extent 1 if there are none.
Value merged(Builder& b, const Value& x, int first, int end) {
  Shape shape = x.shape;
  const std::int64_t count = element_count(std::span(shape).subspan(first, end - first));
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), count);
  return b.reshape(x, shape);
}

Value with_axis_at(Builder& b, const Value& x, int axis) { return merged(b, x, axis, axis); }

Value without_axis(Builder& b, const Value& x, int axis) {
  Shape shape = x.shape;
  shape.erase(shape.begin() + axis);
  return b.reshape(x, shape);
}

/// The slices of x at these places along `axis`, which the axes of `indices` replace.
Value take(Builder& b, const Value& x, int axis, const Value& indices) {
  const std::int64_t extent = x.shape[axis];
  if (indices.known) {
    Shape shape = x.shape;
    shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
    return b.reshape(b.pick(x, axis, places_within(indices, extent)), shape);
  }
  check_resampled_extent(extent);
  // Indices straight from the data are checked by the host, which names the sample.
  const bool from_data = b.producer(b.before_reshaping(indices).tensor) == nullptr;
  return b.emit(op::Gather{axis}, {x, from_data ? indices : from_start(b, indices, extent)});
}

/// With a new axis of `extent` at `axis`: 1 at the place that each index names, and 0 elsewhere.
Value marks(Builder& b, const Value& indices, int axis, std::int64_t extent) {
  return b.equal(with_axis_at(b, from_start(b, indices, extent), axis),
                 Builder::counting(extent, axis, indices.rank() + 1));
}

/// Each element has an index of its own; the other axes broadcast. It is a masked sum, which is cheap for its usual
/// use: few indices along the axis. An index outside the axis gives NaN.
Value take_along(Builder& b, const Value& x, int axis, const Value& indices) {
  const Value chosen = marks(b, indices, axis + 1, x.shape[axis]);
  const Value values = b.sum(b.where(chosen, with_axis_at(b, x, axis), whole(0)), {axis + 1});
  return without_axis(b, b.where(b.sum(chosen, {axis + 1}), values, Builder::scalar(NAN)), axis + 1);
}

Values gather(Builder& b, const Call& in) {
  const Value rows = take(b, in[0], in.axis(0), in[1]);
  const auto& padding_rows = in.context.roles.padding_rows;
  const auto padding = padding_rows.find(in.node.inputs[0]);
  if (padding == padding_rows.end() || !in.context.training) return {rows};
  return {b.where(b.equal(with_axis_at(b, in[1], in[1].rank()), whole(padding->second)), b.detach(rows), rows)};
}

Values gather_elements(Builder& b, const Call& in) {
  const int axis = in.axis(0);
  if (in[1].rank() != in[0].rank()) refuse("the indices must have the rank of the data");
  Value x = in[0];
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x = b.slice(x, other, 0, std::min(x.shape[other], in[1].shape[other]));
  }
  return {take_along(b, x, axis, in[1])};
}

/// Of several updates to one place, which ONNX leaves open, the mean is kept.
Values scatter_elements(Builder& b, const Call& in) {
  const int axis = in.axis(0);
  Shape shape = in[1].shape;
  if (in[1].rank() == in[0].rank()) shape[axis] = in[0].shape[axis];
  if (shape != in[0].shape || in[2].shape != in[1].shape) {
    refuse("the indices and updates must have the data's shape on the other axes");
  }
  const Value chosen = marks(b, in[1], axis + 1, shape[axis]);
  const auto total = [&](const Value& x) { return b.reshape(b.sum(x, {axis}), shape); };
  const Value sums = total(b.where(chosen, with_axis_at(b, in[2], axis + 1), whole(0)));
  if (in.choice("reduction", {"none", "add"}) == "add") return {b.add(in[0], sums)};
  const Value counts = total(chosen);
  return {b.where(counts, b.divide(sums, b.add(counts, b.is_zero(counts))), in[0])};
}

/// The indices along the last axis, one value for each. Where PyTorch joined them, those that were known stay so.
Values columns_of(Builder& b, const Value& indices, int most) {
  const int last = indices.rank() - 1;
  if (last < 0 || indices.shape[last] < 1 || indices.shape[last] > most)
    refuse("the indices do not fit the data's axes");
  const Node* joining = b.producer(indices.tensor);
  const auto* concat = joining == nullptr ? nullptr : std::get_if<op::Concat>(&joining->op);
  const auto parts = concat != nullptr && concat->axis == last ? joining->inputs : std::vector<TensorId>();
  Values columns;
  for (std::int64_t i = 0; i < indices.shape[last]; ++i) {
    Value column = std::ssize(parts) == indices.shape[last] ? b.value_of(parts[i], Kind::integer)
                                                            : b.slice(indices, last, i, i + 1);
    if (const auto values = column.known ? nullptr : b.graph()[column.tensor].values) {
      column = Builder::constant(column.shape, {values->begin(), values->end()}, Kind::integer);
    }
    columns.push_back(without_axis(b, column, last));
  }
  return columns;
}

/// One index into as many axes of x from `first`, merged; NaN where a column's is outside its own axis.
Value flat_indices(Builder& b, const Value& x, int first, const Values& columns) {
  if (columns.size() == 1) return columns.front();
  Value flat = whole(0);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::int64_t extent = x.shape[first + i];
    const Value place = from_start(b, columns[i], extent);
    const Value inside = b.multiply(b.greater(place, whole(-1)), b.greater(whole(extent), place));
    flat = b.add(b.multiply(flat, whole(extent)), b.where(inside, place, Builder::scalar(NAN)));
  }
  return flat;
}

/// As `torch.arange(len(x))` does in an index.
bool counts_rows(const Value& column, std::int64_t rows) {
  if (!column.known || column.rank() == 0 || column.shape[0] != rows) return false;
  const std::int64_t each = column.count() / std::max<std::int64_t>(rows, 1);
  for (std::int64_t i = 0; i < column.count(); ++i) {
    const std::int64_t row = i / each;
    if ((*column.known)[i] != static_cast<double>(row)) return false;
  }
  return true;
}

Values gather_slices(Builder& b, const Call& in) {
  int shared = axis_within(in.integer("batch_dims", 0), std::min(in[0].rank(), in[1].rank()));
  Values columns = columns_of(b, in[1], in[0].rank() - shared);
  if (shared == 0 && columns.size() > 1 && !in[1].known && counts_rows(columns.front(), in[0].shape[0])) {
    columns.erase(columns.begin());
    shared = 1;
  }
  const Value flat = flat_indices(b, in[0], shared, columns);
  const Value x = merged(b, in[0], shared, shared + static_cast<int>(columns.size()));
  if (shared == 0) return {take(b, x, 0, flat)};
  Shape shape = flat.shape;
  shape.insert(shape.end(), x.shape.begin() + shared + 1, x.shape.end());
  const Value each = with_axis_at(b, merged(b, flat, shared, flat.rank()), shared + 1);
  return {b.reshape(take_along(b, merged(b, x, shared + 1, x.rank()), shared, each), shape)};
}

/// What assigning to a slice becomes.
Values scatter_slices(Builder& b, const Call& in) {
  const bool adds = in.choice("reduction", {"none", "add"}) == "add";
  const Values columns = columns_of(b, in[1], in[0].rank());
  const Value flat = flat_indices(b, in[0], 0, columns);
  if (!flat.known) refuse("its indices depend on the data or the weights, but must be known at load; use torch.where");
  const Value x = merged(b, in[0], 0, static_cast<int>(columns.size()));
  const std::int64_t extent = x.shape[0];
  Shape shape = x.shape;
  shape[0] = flat.count();
  const Value updates = b.reshape(in[2], shape);
  check_resampled_extent(extent);
  Shape kept(extent);
  std::iota(kept.begin(), kept.end(), 0);
  Shape taken(extent, -1);
  std::vector<Tap> added;
  for (const std::int64_t place : places_within(flat, extent)) {
    kept[place] = -1;
    taken[place] = std::ssize(added);
    added.push_back({place, taken[place], 1});
  }
  if (adds) return {b.reshape(b.add(x, b.resample(updates, 0, extent, added)), in[0].shape)};
  const Value written = b.pick(updates, 0, taken);
  return {b.reshape(std::ranges::count(taken, -1) == 0 ? written : b.add(b.pick(x, 0, kept), written), in[0].shape)};
}

Values one_hot(Builder& b, const Call& in) {
  const int axis = axis_within(in.integer("axis", -1), in[0].rank() + 1);
  const Shape depth = in.whole_numbers(1);
  const std::vector<double> values = in.numbers(2);
  if (depth.size() != 1 || values.size() != 2) refuse("it needs one depth and two values");
  return {b.where(marks(b, in[0], axis, depth[0]), Builder::scalar(values[1], in[2].kind),
                  Builder::scalar(values[0], in[2].kind))};
}

/// Of the k highest values along `axis`, falling. Of equal values the first comes first, unless `prefers_last`.
Value top_places(Builder& b, const Value& x, const op::TopK& top, bool prefers_last = false) {
  if (prefers_last) return b.emit(top, {x}, 1).as(Kind::integer);
  const std::int64_t extent = x.shape[top.axis];
  check_resampled_extent(extent);
  Shape reversed(extent);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return b.subtract(whole(extent - 1), top_places(b, b.pick(x, top.axis, reversed), top, true));
}

Values place_of_extreme(Builder& b, const Call& in) {
  const int axis = in.axis(0);
  const Value places =
      top_places(b, b.scale(in[0], in.node.type == "ArgMax" ? 1 : -1), {axis, 1}, in.flag("select_last_index"));
  return {in.flag("keepdims", true) ? places : without_axis(b, places, axis)};
}

Values top_values(Builder& b, const Call& in) {
  if (in[1].count() != 1) refuse("it needs one k");
  const op::TopK top{in.axis(-1), in.whole_numbers(1).front()};
  const Value places = top_places(b, b.scale(in[0], in.flag("largest", true) ? 1 : -1), top);
  return {take_along(b, in[0], top.axis, places), places};
}

constexpr std::array kOperators{
    Operator{"ArgMax", place_of_extreme},
    Operator{"ArgMin", place_of_extreme},
    Operator{"Gather", gather},
    Operator{"GatherElements", gather_elements},
    Operator{"GatherND", gather_slices},
    Operator{"OneHot", one_hot, 0b111},
    Operator{"ScatterElements", scatter_elements},
    Operator{"ScatterND", scatter_slices},
    Operator{"TopK", top_values, 0b10},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kOperators; }

}  // namespace windlass::onnx
