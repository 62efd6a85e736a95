#include "formats/onnx/builder.hpp"

#include <algorithm>
#include <cfloat>
#include <numeric>

#include "base/fail.hpp"
#include "formats/onnx/folding.hpp"

namespace windlass::onnx {
namespace {

using op::BinaryFunction;
using op::UnaryFunction;

/// A larger result is left to the back end, so that a small file cannot ask for much memory here.
constexpr std::int64_t kMostFolded = 1 << 20;

folding::Numbers numbers_of(const Value& value) { return {value.shape, *value.known}; }

std::vector<int> all_axes(int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::vector<int> swapping_last_two(int rank) {
  std::vector<int> axes = all_axes(rank);
  std::swap(axes[rank - 1], axes[rank - 2]);
  return axes;
}

Shape reduced(Shape shape, const std::vector<int>& axes) {
  for (const int axis : axes) shape[axis] = 1;
  return shape;
}

template <typename Op>
const Op* op_of(const Node* node) {
  return node == nullptr ? nullptr : std::get_if<Op>(&node->op);
}

}  // namespace

bool Value::is_all(double number) const {
  return known && std::ranges::all_of(*known, [&](double each) { return each == number; });
}

Shape broadcast(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape both = a;
  for (std::size_t i = 0; i < b.size(); ++i) {
    std::int64_t& extent = both.rbegin()[i];
    const std::int64_t other = b.rbegin()[i];
    if (extent != other && extent != 1 && other != 1) {
      refuse("the shapes {} and {} do not match", to_string(a), to_string(b));
    }
    if (extent == 1) extent = other;
  }
  return both;
}

Value Builder::constant(Shape shape, std::vector<double> numbers, Kind kind) {
  expect(element_count(shape) == std::ssize(numbers), "a constant has one number per element");
  if (kind == Kind::real) {
    for (double& number : numbers) number = static_cast<float>(number);
  }
  return {std::move(shape), kind, kAbsent, std::make_shared<const std::vector<double>>(std::move(numbers))};
}

Value Builder::counting(std::int64_t count, int axis, int rank) {
  check_resampled_extent(count);
  Shape shape(rank, 1);
  shape[axis] = count;
  std::vector<double> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return constant(shape, std::move(numbers), Kind::integer);
}

TensorId Builder::tensor_of(const Value& value) {
  return value.known ? graph_->constant(value.shape, {value.known->begin(), value.known->end()}) : value.tensor;
}

Value Builder::emit(const Op& op, const Values& inputs, std::size_t output) {
  std::vector<TensorId> tensors;
  for (const Value& input : inputs) tensors.push_back(tensor_of(input));
  return value_of(graph_->apply_all(op, tensors, name).at(output), inputs.front().kind);
}

const Node* Builder::producer(TensorId tensor) {
  for (; indexed_nodes_ < graph_->nodes.size(); ++indexed_nodes_) {
    const Node& node = graph_->nodes[indexed_nodes_];
    if (!node.outputs.empty()) producers_[node.output(0)] = indexed_nodes_;
  }
  const auto found = producers_.find(tensor);
  return found == producers_.end() ? nullptr : &graph_->nodes[found->second];
}

Value Builder::before_reshaping(const Value& x) {
  const Node* node = producer(x.tensor);
  const auto* reshape = op_of<op::Reshape>(node);
  return reshape != nullptr && !reshape->stops_gradient ? value_of(node->input(0), x.kind) : x;
}

Value Builder::unary(const op::Unary& unary, const Value& x) {
  return x.known ? constant(x.shape, folding::unary(unary, *x.known), x.kind) : emit(unary, {x});
}

std::optional<Value> Builder::simplified(BinaryFunction function, const Value& a, const Value& b) {
  const bool multiplies = function == BinaryFunction::multiply;
  if (a.known || broadcast(a.shape, b.shape) != a.shape) return std::nullopt;
  if (b.is_all(multiplies ? 1 : 0)) return a;
  if (multiplies && b.known && b.count() == 1) {
    return unary({UnaryFunction::scale, static_cast<float>(b.known->front())}, a);
  }
  if (multiplies) {
    const Node* node = producer(b.tensor);
    const auto* gate = op_of<op::Unary>(node);
    if (gate == nullptr || gate->function != UnaryFunction::sigmoid || node->input(0) != a.tensor) return std::nullopt;
    return unary({UnaryFunction::silu}, a);
  }
  const Node* node = producer(before_reshaping(a).tensor);
  if (op_of<op::MatMul>(node) == nullptr || node->input(2) != kAbsent || b.rank() != 1) return std::nullopt;
  if (b.shape[0] != a.shape.back() || b.shape[0] != (*graph_)[node->output(0)].shape.back()) return std::nullopt;
  const Node product = *node;
  const TensorId biased = graph_->apply(product.op, {product.input(0), product.input(1), tensor_of(b)}, product.name);
  return reshape(value_of(biased), a.shape);
}

Value Builder::binary(BinaryFunction function, Value a, Value b) {
  const Kind kind = a.kind;
  if (function == BinaryFunction::add || function == BinaryFunction::multiply) {
    if (auto simple = simplified(function, a, b)) return simple->as(kind);
    if (auto simple = simplified(function, b, a)) return simple->as(kind);
  }
  const Shape shape = broadcast(a.shape, b.shape);
  a = with_rank(a, shape.size());
  b = with_rank(b, shape.size());
  if (!a.known || !b.known || element_count(shape) > kMostFolded) return emit(op::Binary{function}, {a, b});
  return constant(shape, folding::binary(function, shape, numbers_of(a), numbers_of(b)), kind);
}

Value Builder::where(const Value& condition, const Value& chosen, const Value& otherwise) {
  const Value kept = binary(BinaryFunction::masked, chosen, condition);
  if (otherwise.is_all(0)) return expand(kept, otherwise.shape);
  return add(kept, binary(BinaryFunction::masked, otherwise, is_zero(condition)));
}

Value Builder::per_channel(BinaryFunction function, const Value& x, const Value& values) {
  if (x.rank() < 2 || values.shape != Shape{x.shape[1]}) {
    refuse("{} is not one value for each channel of {}", to_string(values.shape), to_string(x.shape));
  }
  Shape shape(x.rank(), 1);
  shape[1] = x.shape[1];
  return binary(function, x, reshape(values, shape));
}

Value Builder::with_rank(const Value& x, std::size_t rank) {
  Shape shape = x.shape;
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return reshape(x, shape);
}

Value Builder::reshape(const Value& x, const Shape& shape) {
  if (element_count(shape) != x.count()) refuse("cannot reshape {} to {}", to_string(x.shape), to_string(shape));
  if (x.known || x.shape == shape) return {shape, x.kind, x.tensor, x.known, x.stored};
  const Value source = before_reshaping(x);
  return source.shape == shape ? source : emit(op::Reshape{shape}, {source});
}

Value Builder::detach(const Value& x) { return x.known ? x : emit(op::Reshape{x.shape, true}, {x}); }

Value Builder::expand(const Value& x, const Shape& shape) {
  const Shape both = broadcast(x.shape, shape);
  Value aligned = with_rank(x, both.size());
  if (aligned.shape == both) return aligned;
  if (!x.known || element_count(both) > kMostFolded) return emit(op::Copy{both}, {aligned});
  return add(aligned, constant(both, std::vector<double>(element_count(both))));
}

Value Builder::transpose(const Value& x, const std::vector<int>& axes) {
  if (!std::ranges::is_permutation(axes, all_axes(x.rank()))) {
    refuse("a transposition of {} must name each axis once", to_string(x.shape));
  }
  Shape shape;
  for (const int axis : axes) shape.push_back(x.shape[axis]);
  if (x.known) return constant(shape, folding::transpose(shape, axes, numbers_of(x)), x.kind);
  if (std::ranges::is_sorted(axes)) return x;
  const Node* node = producer(x.tensor);
  const auto* before = op_of<op::Transpose>(node);
  if (before == nullptr) return emit(op::Transpose{axes}, {x});
  std::vector<int> both(axes.size());
  std::ranges::transform(axes, both.begin(), [&](int axis) { return before->axes[axis]; });
  return transpose(value_of(node->input(0), x.kind), both);
}

Value Builder::slice(const Value& x, int axis, std::int64_t begin, std::int64_t end) {
  if (begin == 0 && end == x.shape[axis]) return x;
  if (!x.known && end > begin) return emit(op::Slice{axis, begin, end}, {x});
  Shape places(end - begin);
  std::iota(places.begin(), places.end(), begin);
  return pick(x, axis, places);
}

Value Builder::concat(Values parts, int axis) {
  Shape shape = parts.front().shape;
  std::int64_t extent = 0;
  for (const Value& part : parts) {
    if (part.rank() == std::ssize(shape)) extent += shape[axis] = part.shape[axis];
    if (part.shape != shape) {
      refuse("cannot join {} and {} along axis {}", to_string(parts.front().shape), to_string(part.shape), axis);
    }
  }
  shape[axis] = extent;
  if (element_count(shape) == 0) return constant(shape, {}, parts.front().kind);
  std::erase_if(parts, [](const Value& part) { return part.count() == 0; });
  if (parts.size() == 1) return parts.front();
  const auto is_known = [](const Value& part) { return part.known != nullptr; };
  if (!std::ranges::all_of(parts, is_known) || element_count(shape) > kMostFolded) return emit(op::Concat{axis}, parts);
  std::vector<folding::Numbers> numbers;
  for (const Value& part : parts) numbers.push_back(numbers_of(part));
  return constant(shape, folding::concat(axis, numbers), parts.front().kind);
}

Value Builder::resample(const Value& x, int axis, std::int64_t extent, const std::vector<Tap>& taps) {
  Shape shape = x.shape;
  shape[axis] = extent;
  if (element_count(shape) == 0) return constant(shape, {}, x.kind);
  if (taps.empty()) return expand(scalar(0, x.kind), shape);
  if (x.known && element_count(shape) <= kMostFolded) {
    return constant(shape, folding::resample(axis, extent, taps, numbers_of(x)), x.kind);
  }
  return value_of(windlass::resample(*graph_, tensor_of(x), axis, extent, taps, name), x.kind);
}

Value Builder::pick(const Value& x, int axis, const Shape& places) {
  std::vector<Tap> taps;
  for (std::int64_t to = 0; to < std::ssize(places); ++to) {
    if (places[to] >= 0) taps.push_back({to, places[to], 1});
  }
  const auto is_gap = [](std::int64_t before, std::int64_t after) { return after != before + 1; };
  if (!x.known && !places.empty() && places[0] >= 0 && std::ranges::adjacent_find(places, is_gap) == places.end()) {
    return slice(x, axis, places.front(), places.back() + 1);
  }
  return resample(x, axis, std::ssize(places), taps);
}

Value Builder::sum(const Value& x, const std::vector<int>& axes) {
  const Shape shape = reduced(x.shape, axes);
  if (shape == x.shape) return x;
  return x.known ? constant(shape, folding::sum(shape, numbers_of(x)), x.kind) : emit(op::Sum{shape}, {x});
}

Value Builder::mean(const Value& x, const std::vector<int>& axes) {
  const Value total = sum(x.as(Kind::real), axes);
  return scale(total, static_cast<double>(total.count()) / static_cast<double>(x.count()));
}

Value Builder::highest(Value x, const std::vector<int>& axes) {
  for (const int axis : axes) {
    if (x.shape[axis] > 1) x = emit(op::TopK{axis, 1}, {x});
  }
  return x;
}

Value Builder::maximum(const Value& x, const std::vector<int>& axes) {
  Value top = highest(x, axes);
  if (x.kind != Kind::real) return top;
  const Value is_top = equal(x, top);
  return divide(sum(binary(BinaryFunction::masked, x, is_top), axes), sum(is_top.as(Kind::integer), axes));
}

Value Builder::log_sum_exp(const Value& x, const std::vector<int>& axes) {
  const Value top = detach(unary({UnaryFunction::clip, -FLT_MAX, FLT_MAX}, highest(x, axes)));
  return add(unary({UnaryFunction::log}, sum(unary({UnaryFunction::exp}, subtract(x, top)), axes)), top);
}

Value Builder::matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) refuse("a matrix product cannot take a scalar");
  if (a.rank() == 1 || b.rank() == 1) {
    const Value y = b.rank() == 1 ? matmul(a, reshape(b, {b.count(), 1})) : matmul(reshape(a, {1, a.count()}), b);
    Shape shape = y.shape;
    shape.erase(shape.end() - (b.rank() == 1 ? 1 : 2));
    return reshape(y, shape);
  }
  if (a.rank() > 2 && b.rank() == 2) {
    Shape shape = a.shape;
    shape.back() = b.shape[1];
    return reshape(matmul(reshape(a, {element_count(std::span(shape).first(shape.size() - 1)), a.shape.back()}), b),
                   shape);
  }
  const auto left = untransposed(a);
  const auto right = untransposed(b);
  const auto rank = std::max(a.shape.size(), b.shape.size());
  return emit(op::MatMul{left.has_value(), right.has_value()},
              {with_rank(left.value_or(a), rank), with_rank(right.value_or(b), rank)});
}

/// The matrices of which x holds the transposes, if it was made so. Attention's keys are also reshaped and scaled.
std::optional<Value> Builder::untransposed(const Value& x, int steps) {
  const Node* node = producer(x.tensor);
  if (node == nullptr || steps == 0) return std::nullopt;
  const Value source = value_of(node->input(0), x.kind);
  if (const auto* transpose = op_of<op::Transpose>(node)) {
    // What is left of the transposition then moves whole rows, or nothing.
    if (transpose->axes.rbegin()[1] != x.rank() - 1) return std::nullopt;
    return this->transpose(x, swapping_last_two(x.rank()));
  }
  if (const auto* unary = op_of<op::Unary>(node); unary != nullptr && unary->function == UnaryFunction::scale) {
    const float factor = unary->alpha;
    const auto before = untransposed(source, steps - 1);
    return before ? std::optional(scale(*before, factor)) : std::nullopt;
  }
  const bool same_matrices = source.rank() >= 2 && std::equal(x.shape.end() - 2, x.shape.end(), source.shape.end() - 2);
  const auto before =
      before_reshaping(x).tensor != x.tensor && same_matrices ? untransposed(source, steps - 1) : std::nullopt;
  Shape shape = x.shape;
  std::swap(shape.rbegin()[0], shape.rbegin()[1]);
  return before ? std::optional(reshape(*before, shape)) : std::nullopt;
}

}  // namespace windlass::onnx
