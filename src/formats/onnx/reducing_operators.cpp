// The operators that sum or compare along axes, losses among them.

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

Values place_of_extreme(Builder& b, const Call& in) {
  const int axis = in.axis(0);
  const std::int64_t extent = in[0].shape[axis];
  const auto last_top = [&](const Value& x) {
    return b.emit(op::TopK{axis, 1}, {in.node.type == "ArgMax" ? x : b.scale(x, -1)}, 1).as(Kind::integer);
  };
  check_resampled_extent(extent);
  Shape reversed(extent);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Value last = Builder::scalar(static_cast<double>(extent - 1), Kind::integer);
  const Value y =
      in.flag("select_last_index") ? last_top(in[0]) : b.subtract(last, last_top(b.pick(in[0], axis, reversed)));
  return {in.flag("keepdims", true) ? y : without(b, y, {axis})};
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
    Operator{"ArgMax", place_of_extreme},
    Operator{"ArgMin", place_of_extreme},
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
    Operator{"ReduceSum", reduce<sum>},
    Operator{"ReduceSumSquare", reduce<squares>},
    Operator{"SoftmaxCrossEntropyLoss", likelihood_loss, 0b110},
};

}  // namespace

std::span<const Operator> reducing_operators() { return kOperators; }

}  // namespace windlass::onnx
