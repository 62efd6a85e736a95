// The operators that sum, multiply or compare along axes, losses among them.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/fail.hpp"
#include "formats/onnx/call.hpp"

namespace windlass::onnx {
namespace {

using op::UnaryFunction;
using Axes = std::vector<int>;

Value sum(Builder& b, const Value& x, const Axes& axes) { return b.sum(x, axes); }
Value mean(Builder& b, const Value& x, const Axes& axes) { return b.mean(x, axes); }
Value maximum(Builder& b, const Value& x, const Axes& axes) { return b.maximum(x, axes); }
Value minimum(Builder& b, const Value& x, const Axes& axes) { return b.scale(b.maximum(b.scale(x, -1), axes), -1); }
Value sizes(Builder& b, const Value& x, const Axes& axes) { return b.sum(b.unary({UnaryFunction::abs}, x), axes); }
Value squares(Builder& b, const Value& x, const Axes& axes) { return b.sum(b.unary({UnaryFunction::square}, x), axes); }
Value log_sum(Builder& b, const Value& x, const Axes& axes) { return b.unary({UnaryFunction::log}, b.sum(x, axes)); }
Value log_sum_exp(Builder& b, const Value& x, const Axes& axes) { return b.log_sum_exp(x, axes); }

/// As in PyTorch, the length of a zero vector has the gradient 0 rather than NaN.
Value length(Builder& b, const Value& x, const Axes& axes) {
  const Value total = squares(b, x, axes);
  return b.unary({UnaryFunction::sqrt}, b.binary(op::BinaryFunction::masked, total, b.detach(total)));
}

/// By halves, so that a factor of 0 has a gradient like any other.
Value product(Builder& b, const Value& x, const Axes& axes) {
  Value y = x;
  for (const int axis : axes) {
    for (std::int64_t extent = y.shape[axis]; extent > 1; extent = y.shape[axis]) {
      const std::int64_t half = extent / 2;
      const Value pairs = b.multiply(b.slice(y, axis, 0, half), b.slice(y, axis, half, 2 * half));
      y = b.concat({pairs, b.slice(y, axis, 2 * half, extent)}, axis);
    }
  }
  return y;
}

Value without(Builder& b, const Value& x, const Axes& axes) {
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(x.shape[axis]);
  }
  return b.reshape(x, shape);
}

template <auto kReduce>
Values reduce(Builder& b, const Call& in) {
  Axes axes = axes_within(in.integers("axes", in.whole_numbers(1)), in[0].rank());
  if (axes.empty() && !in.flag("noop_with_empty_axes")) axes = axes_from(0, in[0].rank());
  if (in[0].count() == 0) refuse("the input is empty");
  const Value y = kReduce(b, in[0], axes);
  return {in.flag("keepdims", true) ? y : without(b, y, axes)};
}

template <auto kReduce>
Values pool_globally(Builder& b, const Call& in) {
  return {kReduce(b, in[0], axes_from(2, in[0].rank()))};
}

/// Each pass adds the sums so far to those twice as far on as in the pass before.
Values running_sum(Builder& b, const Call& in) {
  if (in[1].count() != 1) refuse("it needs one axis");
  const int axis = axis_within(in.whole_numbers(1).front(), in[0].rank());
  const std::int64_t extent = in[0].shape[axis];
  check_resampled_extent(extent);
  const auto moved_on = [&](const Value& x, std::int64_t steps) {
    Shape places(extent);
    std::iota(places.begin(), places.end(), in.flag("reverse") ? steps : -steps);
    std::ranges::replace_if(places, [&](std::int64_t place) { return place >= extent; }, -1);
    return b.pick(x, axis, places);
  };
  Value sums = in.flag("exclusive") ? moved_on(in[0], 1) : in[0];
  for (std::int64_t steps = 1; steps < extent; steps *= 2) sums = b.add(sums, moved_on(sums, steps));
  return {sums};
}

Value log_softmax(Builder& b, const Value& x, int axis) {
  const Value shifted = b.subtract(x, b.emit(op::TopK{axis, 1}, {x}));
  return b.subtract(shifted, b.unary({UnaryFunction::log}, b.sum(b.unary({UnaryFunction::exp}, shifted), {axis})));
}

/// A label that is neither a class nor ignored gives NaN.
Values likelihood_loss(Builder& b, const Call& in) {
  const int axis = axis_within(1, in[0].rank());
  const Value logs = in.node.type == "SoftmaxCrossEntropyLoss" ? log_softmax(b, in[0], axis) : in[0];
  Shape places = logs.shape;
  places[axis] = 1;
  const Value labels = b.reshape(in[1], places);
  const Value zero = Builder::scalar(0);
  const Value is_class = b.equal(labels, Builder::counting(logs.shape[axis], axis, logs.rank())).as(Kind::real);
  Value weights = b.sum(in.has(2) ? b.per_channel(op::BinaryFunction::multiply, is_class, in[2]) : is_class, {axis});
  weights = b.where(b.sum(is_class, {axis}), weights, Builder::scalar(NAN));
  if (in.has("ignore_index")) {
    weights = b.where(b.is_zero(b.equal(labels, Builder::scalar(static_cast<double>(in.integer("ignore_index"))))),
                      weights, zero);
  }
  const Value losses = b.scale(b.multiply(b.sum(b.where(is_class, logs, zero), {axis}), weights), -1);
  const auto reduction = in.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return {without(b, losses, {axis}), logs};
  const Axes all = axes_from(0, logs.rank());
  const Value total = reduction == "sum" ? b.sum(losses, all) : b.divide(b.sum(losses, all), b.sum(weights, all));
  return {b.reshape(total, {}), logs};
}

constexpr std::array kOperators{
    Operator{"CumSum", running_sum, 0b10},
    Operator{"GlobalAveragePool", pool_globally<mean>},
    Operator{"GlobalMaxPool", pool_globally<maximum>},
    Operator{"LogSoftmax", [](Builder& b, const Call& in) { return Values{log_softmax(b, in[0], in.axis(-1))}; }},
    Operator{"NegativeLogLikelihoodLoss", likelihood_loss, 0b110},
    Operator{"ReduceL1", reduce<sizes>},
    Operator{"ReduceL2", reduce<length>},
    Operator{"ReduceLogSum", reduce<log_sum>},
    Operator{"ReduceLogSumExp", reduce<log_sum_exp>},
    Operator{"ReduceMax", reduce<maximum>},
    Operator{"ReduceMean", reduce<mean>},
    Operator{"ReduceMin", reduce<minimum>},
    Operator{"ReduceProd", reduce<product>},
    Operator{"ReduceSum", reduce<sum>},
    Operator{"ReduceSumSquare", reduce<squares>},
    Operator{"SoftmaxCrossEntropyLoss", likelihood_loss, 0b110},
};

}  // namespace

std::span<const Operator> reducing_operators() { return kOperators; }

}  // namespace windlass::onnx
