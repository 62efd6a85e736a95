// The layers that have parameters.

#include <algorithm>
#include <array>

#include "formats/caffe/layer.hpp"
#include "graph/shape_inference.hpp"

namespace windlass::caffe {
namespace {

TensorId bias(Layer& layer, const Block& options, const Shape& shape) {
  return options.flag("bias_term") ? layer.learned(shape, options.child("bias_filler")) : kAbsent;
}

Tops convolution(Layer& layer) {
  const Block options = layer.block.child("convolution_param");
  if (layer.axis(options) != 1) options.refuse_at("axis", "the channels of a convolution must be on axis 1");
  if (layer.block.count("top") != layer.block.count("bottom")) refuse("a convolution has one top for each bottom");
  const Shape x = layer.shape(layer.bottoms[0]);
  op::Conv conv{read_window(options, x), options.at_least(1, "group")};
  conv.window.dilations = per_axis(options, "dilation", conv.window.kernel.size(), 1);
  if (x[1] % conv.groups != 0) options.refuse_at("group", "{} groups do not divide {} channels", conv.groups, x[1]);

  const auto outputs = options.at_least(1, "num_output");
  Shape filters{outputs, x[1] / conv.groups};
  filters.insert(filters.end(), conv.window.kernel.begin(), conv.window.kernel.end());
  const TensorId weights = layer.learned(filters, options.child("weight_filler"));
  const TensorId biases = bias(layer, options, {outputs});
  Tops tops;
  for (const TensorId bottom : layer.bottoms) tops.push_back(layer.apply(conv, {bottom, weights, biases}));
  return tops;
}

Tops inner_product(Layer& layer) {
  const Block options = layer.block.child("inner_product_param");
  const int axis = layer.sample_axis(options);
  Shape shape = layer.shape(layer.bottoms[0]);
  const auto [rows, extent, inner] = around_axis(shape, axis);
  const auto inputs = extent * inner;
  const auto outputs = options.at_least(1, "num_output");
  const bool transposed = options.flag("transpose");
  const TensorId weights =
      layer.learned(transposed ? Shape{inputs, outputs} : Shape{outputs, inputs}, options.child("weight_filler"));
  const TensorId biases = bias(layer, options, {outputs});
  const TensorId x = layer.reshape(layer.bottoms[0], {rows, inputs});
  shape.resize(axis);
  shape.push_back(outputs);
  return {layer.reshape(layer.apply(op::MatMul{.transpose_b = !transposed}, {x, weights, biases}), shape)};
}

/// The blobs are decaying sums of the means, of the unbiased variances, and of 1, by which the others are divided.
Tops batch_norm(Layer& layer) {
  const Block options = layer.block.child("batch_norm_param");
  Graph& graph = layer.graph();
  const TensorId x = layer.bottoms[0];
  const Shape shape = layer.shape(x);
  if (shape.size() < 2) refuse("the input {} has no channel axis", to_string(shape));
  const float epsilon = options.real("eps");
  if (epsilon < 0) options.refuse_at("eps", "eps must not be negative");
  const bool uses_stored = options.given<bool>("use_global_stats").value_or(layer.phase == Phase::test);
  const bool updates = !uses_stored && layer.assembly.phase == Phase::train;
  const auto kind = updates ? Parameter::Kind::running : Parameter::Kind::frozen;
  const TensorId means = layer.parameter({shape[1]}, {}, kind);
  const TensorId variances = layer.parameter({shape[1]}, {}, kind);
  const TensorId count = layer.parameter({1}, {}, kind);

  if (uses_stored) {
    const TensorId factor = layer.apply(op::Unary{op::UnaryFunction::reciprocal_or_zero}, {count});
    const TensorId mean = layer.apply(op::Binary{op::BinaryFunction::multiply}, {means, factor});
    const TensorId variance = layer.apply(op::Binary{op::BinaryFunction::multiply}, {variances, factor});
    return {normalize_by(graph, x, mean, variance, epsilon, layer.name)};
  }
  const auto outputs = graph.apply_all(op::BatchNorm{epsilon}, {x}, layer.name);
  if (updates) {
    const float decay = options.real("moving_average_fraction");
    const auto per_channel = element_count(shape) / shape[1];
    const float unbias = unbiasing_factor(static_cast<double>(per_channel));
    graph.apply_all(op::Blend{decay, 1}, {means, outputs[1]}, layer.name);
    graph.apply_all(op::Blend{.decay = decay, .gain = unbias, .unbiases = true}, {variances, outputs[2]}, layer.name);
    graph.apply_all(op::Blend{decay, 1}, {count, graph.constant({1}, {1})}, layer.name);
  }
  return {outputs[0]};
}

/// The factors are a blob or a second bottom, and span some consecutive axes of the first.
Tops scale(Layer& layer) {
  const Block options = layer.block.child("scale_param");
  const Shape x = layer.shape(layer.bottoms[0]);
  const bool learns_factors = layer.bottoms.size() == 1;
  auto axes = learns_factors ? options.at_least(-1, "num_axes") : layer.graph()[layer.bottoms[1]].rank();
  const bool has_blobs = learns_factors || options.flag("bias_term");
  int first = 0;
  if (axes != 0) first = has_blobs ? layer.sample_axis(options) : layer.axis(options);
  if (axes < 0) axes = std::ssize(x) - first;
  if (first + axes > std::ssize(x)) refuse("the input {} has no {} axes from axis {} on", to_string(x), axes, first);
  const Shape span(x.begin() + first, x.begin() + first + axes);
  Shape aligned(x.size(), 1);
  std::ranges::copy(span, aligned.begin() + first);

  TensorId factors = layer.bottoms.back();
  if (learns_factors) {
    factors = options.has("filler") ? layer.learned(span, options.child("filler"))
                                    : layer.parameter(span, {Filler::Kind::constant, 1});
  } else if (layer.shape(factors) != span) {
    refuse("the factors {} do not match {} from axis {} on", to_string(layer.shape(factors)), to_string(x), first);
  }
  const auto combine = [&](op::BinaryFunction function, TensorId values, TensorId operand) {
    return layer.apply(op::Binary{function}, {values, layer.reshape(operand, aligned)});
  };
  const TensorId shifts = bias(layer, options, span);
  const TensorId scaled = combine(op::BinaryFunction::multiply, layer.bottoms[0], factors);
  return {shifts == kAbsent ? scaled : combine(op::BinaryFunction::add, scaled, shifts)};
}

constexpr std::array kTypes{
    LayerType{"Convolution", convolution, {1, kAnyNumber}, {1, kAnyNumber}},
    LayerType{"InnerProduct", inner_product},
    LayerType{"BatchNorm", batch_norm},
    LayerType{"Scale", scale, {1, 2}},
};

}  // namespace

std::span<const LayerType> weighted_layers() { return kTypes; }

}  // namespace windlass::caffe
