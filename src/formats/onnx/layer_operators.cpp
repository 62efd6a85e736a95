// Dense layers, normalisation, softmax and dropout.

#include <array>

#include "base/fail.hpp"
#include "formats/onnx/call.hpp"
#include "graph/shape_inference.hpp"

namespace windlass::onnx {
namespace {

using op::BinaryFunction;
using op::UnaryFunction;

float epsilon_of(const Call& in) { return in.real("epsilon", 1e-5F); }

Values matmul(Builder& b, const Call& in) { return {b.matmul(in[0], in[1])}; }

Values gemm(Builder& b, const Call& in) {
  if (in[0].rank() != 2 || in[1].rank() != 2) refuse("it needs two matrices");
  const auto factor = [&](std::size_t i, const char* flag) {
    return in.flag(flag) ? b.transpose(in[i], {1, 0}) : in[i];
  };
  const Value product = b.scale(b.matmul(factor(0, "transA"), factor(1, "transB")), in.real("alpha", 1));
  return {in.has(2) ? b.add(product, b.scale(in[2], in.real("beta", 1))) : product};
}

Value scaled_and_shifted(Builder& b, const Value& x, const Value& scale, const Value& shift) {
  return b.per_channel(BinaryFunction::add, b.per_channel(BinaryFunction::multiply, x, scale), shift);
}

/// After a convolution, the arithmetic is done on its filters instead of its output.
Value by_stored_statistics(Builder& b, const Call& in) {
  const Value gain = b.multiply(in[1], b.unary({UnaryFunction::inverse_sqrt, epsilon_of(in)}, in[4]));
  const Node* before = b.producer(in[0].tensor);
  if (before == nullptr || !before->is<op::Conv>()) {
    return scaled_and_shifted(b, b.per_channel(BinaryFunction::subtract, in[0], in[3]), gain, in[2]);
  }
  const Node conv = *before;
  Shape each_filter(in[0].rank(), 1);
  each_filter[0] = in[0].shape[1];
  const Value filters = b.multiply(b.value_of(conv.input(1)), b.reshape(gain, each_filter));
  const Value offset = conv.input(2) == kAbsent ? in[3] : b.subtract(in[3], b.value_of(conv.input(2)));
  const Value bias = b.subtract(in[2], b.multiply(offset, gain));
  b.name = conv.name;
  return b.emit(conv.op, {b.value_of(conv.input(0)), filters, bias});
}

/// The run's phase chooses the mode: exporters write the one for inference whatever the module's was.
Values batch_norm(Builder& b, const Call& in) {
  if (!in.context.training || !in.context.roles.is_running(in.node.inputs.size() > 4 ? in.node.inputs[3] : "")) {
    return {by_stored_statistics(b, in)};
  }
  if (!in.context.roles.is_running(in.node.inputs[4])) refuse("its variance must be a float32 initializer");
  const auto outputs = b.graph().apply_all(op::BatchNorm{epsilon_of(in)}, {b.tensor_of(in[0])}, b.name);
  const float decay = in.real("momentum", 0.9F);
  b.graph().apply_all(op::Blend{decay, 1 - decay}, {in[3].tensor, outputs[1]}, b.name);
  b.graph().apply_all(op::Blend{decay, 1 - decay, true}, {in[4].tensor, outputs[2]}, b.name);
  return {scaled_and_shifted(b, b.value_of(outputs[0]), in[1], in[2])};
}

/// PyTorch writes GroupNorm as this, on a view with one channel for each group. Undoing the view saves two copies.
Values instance_norm(Builder& b, const Call& in) {
  if (in[0].rank() < 2) refuse("the input has no channel axis");
  Value x = b.before_reshaping(in[0]);
  const std::int64_t groups = in[0].shape[1];
  if (x.rank() < 2 || x.shape[0] != in[0].shape[0] || x.shape[1] % groups != 0) x = in[0];
  const Value y = b.reshape(b.emit(op::GroupNorm{groups, epsilon_of(in)}, {x}), in[0].shape);
  return {scaled_and_shifted(b, y, in[1], in[2])};
}

Values group_norm(Builder& b, const Call& in) {
  const Value y = b.emit(op::GroupNorm{in.integer("num_groups"), epsilon_of(in)}, {in[0]});
  // Before opset 21, these had a value for each group.
  const auto for_each_channel = [&](const Value& values) {
    const std::int64_t count = values.count();
    return b.reshape(b.expand(b.reshape(values, {count, 1}), {count, y.shape[1] / std::max<std::int64_t>(count, 1)}),
                     {y.shape[1]});
  };
  return {scaled_and_shifted(b, y, for_each_channel(in[1]), for_each_channel(in[2]))};
}

Values layer_norm(Builder& b, const Call& in) {
  const int axis = in.axis(-1);
  const auto [rows, extent, inner] = around_axis(in[0].shape, axis);
  const Shape row(in[0].shape.begin() + axis, in[0].shape.end());
  const auto flat = [&](const Value& values) { return b.reshape(b.expand(values, row), {element_count(row)}); };
  Value y = b.emit(op::GroupNorm{1, epsilon_of(in)}, {b.reshape(in[0], {rows, extent * inner})});
  y = b.per_channel(BinaryFunction::multiply, y, flat(in[1]));
  if (in.has(2)) y = b.per_channel(BinaryFunction::add, y, flat(in[2]));
  Values outputs{b.reshape(y, in[0].shape)};
  if (in.node.outputs.size() == 1) return outputs;
  const auto axes = axes_from(axis, in[0].rank());
  const Value mean = outputs.emplace_back(b.mean(in[0], axes));
  const Value variance = b.mean(b.unary({UnaryFunction::square}, b.subtract(in[0], mean)), axes);
  outputs.push_back(b.unary({UnaryFunction::inverse_sqrt, epsilon_of(in)}, variance));
  return outputs;
}

Values rms_norm(Builder& b, const Call& in) {
  const Value power = b.mean(b.unary({UnaryFunction::square}, in[0]), axes_from(in.axis(-1), in[0].rank()));
  return {b.multiply(b.multiply(in[0], b.unary({UnaryFunction::inverse_sqrt, epsilon_of(in)}, power)), in[1])};
}

Values softmax(Builder& b, const Call& in) { return {b.emit(op::Softmax{in.axis(-1)}, {in[0]})}; }

/// The positions are a stand-in until the batch axis is known: see rebatch.hpp.
Values dropout(Builder& b, const Call& in) {
  const auto ratio = static_cast<float>(in.number(1, 0.5));
  if (!in.context.training || ratio == 0) return {in[0]};
  if (in[0].rank() == 0) refuse("the input has no batch axis");
  const TensorId positions = b.graph().add({"positions", {in[0].shape[0]}, ElementType::i64, Storage::feed});
  return {b.emit(op::Dropout{ratio, in.context.key.fork(in.node.outputs.front())}, {in[0], b.value_of(positions)})};
}

constexpr std::array kOperators{
    Operator{"BatchNormalization", batch_norm, 0b11000},
    Operator{"Dropout", dropout, 0b110},
    Operator{"Einsum", einsum},
    Operator{"Gemm", gemm},
    Operator{"GroupNormalization", group_norm},
    Operator{"InstanceNormalization", instance_norm},
    Operator{"LayerNormalization", layer_norm},
    Operator{"MatMul", matmul},
    Operator{"RMSNormalization", rms_norm},
    Operator{"Softmax", softmax},
};

}  // namespace

std::span<const Operator> layer_operators() { return kOperators; }

}  // namespace windlass::onnx
