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

/// What a convolution and its transpose share. The weights are [filters, channels / groups, kernel...].
struct Filtering {
  Filtering(Layer& layer, bool transposed) {
    const Block options = layer.block.child("convolution_param");
    if (layer.axis(options) != 1) options.refuse_at("axis", "the channels of a convolution must be on axis 1");
    if (layer.block.count("top") != layer.block.count("bottom")) refuse("a convolution has one top for each bottom");
    const Shape x = layer.shape(layer.bottoms[0]);
    conv = {read_window(options, x), options.at_least(1, "group")};
    conv.window.dilations = per_axis(options, "dilation", conv.window.kernel.size(), 1);
    outputs = options.at_least(1, "num_output");
    for (const auto& [count, what] : {std::pair(x[1], "channels"), {outputs, "outputs"}}) {
      if (count % conv.groups != 0)
        options.refuse_at("group", "{} groups do not divide {} {}", conv.groups, count, what);
    }
    Shape filters = transposed ? Shape{x[1], outputs / conv.groups} : Shape{outputs, x[1] / conv.groups};
    filters.insert(filters.end(), conv.window.kernel.begin(), conv.window.kernel.end());
    weights = layer.learned(filters, options.child("weight_filler"));
    biases = bias(layer, options, {outputs});
  }

  op::Conv conv;
  std::int64_t outputs;
  TensorId weights;
  TensorId biases;
};

Tops convolution(Layer& layer) {
  const Filtering filtering(layer, false);
  Tops tops;
  for (const TensorId x : layer.bottoms)
    tops.push_back(layer.apply(filtering.conv, {x, filtering.weights, filtering.biases}));
  return tops;
}

Tops deconvolution(Layer& layer) {
  const auto [conv, outputs, weights, biases] = Filtering(layer, true);
  const op::Window& window = conv.window;
  Tops tops;
  for (const TensorId x : layer.bottoms) {
    Shape y = layer.shape(x);
    if (y.size() != window.kernel.size() + 2) refuse("the bottoms differ in their number of axes");
    y[1] = outputs;
    for (std::size_t i = 0; i < window.kernel.size(); ++i) {
      y[i + 2] = element_count(Shape{window.strides[i], y[i + 2] - 1}) +
                 element_count(Shape{window.dilations[i], window.kernel[i] - 1}) + 1 - 2 * window.pads_begin[i];
      if (y[i + 2] < 1) refuse("the padding leaves no output");
    }
    const TensorId spread = layer.apply(op::ConvInputGrad{window, conv.groups, y}, {x, weights});
    tops.push_back(biases == kAbsent ? spread
                                     : per_channel(layer.graph(), op::BinaryFunction::add, spread, biases, layer.name));
  }
  return tops;
}

Tops embed(Layer& layer) {
  const Block options = layer.block.child("embed_param");
  const auto rows = options.at_least(1, "input_dim");
  const auto outputs = options.at_least(1, "num_output");
  if (const auto field = layer.field_behind(layer.bottoms[0])) layer.assembly.net.indices.push_back({*field, rows});
  const TensorId table = layer.learned({rows, outputs}, options.child("weight_filler"));
  const TensorId y = layer.apply(op::Gather{}, {table, layer.bottoms[0]});
  const TensorId biases = bias(layer, options, {outputs});
  Shape row(layer.shape(y).size(), 1);
  row.back() = outputs;
  return {biases == kAbsent ? y : layer.add(y, layer.reshape(biases, row))};
}

/// A blob with the block's `filler`, or else filled with a constant.
TensorId filled(Layer& layer, const Block& options, const Shape& shape, float otherwise) {
  return options.has("filler") ? layer.learned(shape, options.child("filler"))
                               : layer.parameter(shape, {Filler::Kind::constant, otherwise});
}

Tops prelu(Layer& layer) {
  const Block options = layer.block.child("prelu_param");
  const TensorId x = layer.bottoms[0];
  Shape aligned(layer.shape(x).size(), 1);
  if (aligned.size() < 2) refuse("the input {} has no channel axis", to_string(layer.shape(x)));
  const bool shared = options.flag("channel_shared");
  if (!shared) aligned[1] = layer.shape(x)[1];
  const TensorId slopes = layer.reshape(filled(layer, options, shared ? Shape{} : Shape{aligned[1]}, 0.25F), aligned);
  const TensorId positive = layer.unary(op::UnaryFunction::relu, x);
  return {layer.add(positive, layer.multiply(layer.subtract(x, positive), slopes))};
}

Tops parameter(Layer& layer) {
  return {layer.parameter(layer.block.child("parameter_param").child("shape").all<std::int64_t>("dim"), {})};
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
    const TensorId factor = layer.unary(op::UnaryFunction::reciprocal_or_zero, count);
    const TensorId mean = layer.multiply(means, factor);
    const TensorId variance = layer.multiply(variances, factor);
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

/// What Scale and Bias combine their first bottom with: a blob or a second bottom, which spans some consecutive axes.
struct Operand {
  Operand(Layer& layer, const Block& options, bool has_blobs, float initial) {
    const Shape x = layer.shape(layer.bottoms[0]);
    const bool learned = layer.bottoms.size() == 1;
    auto axes = learned ? options.at_least(-1, "num_axes") : layer.graph()[layer.bottoms[1]].rank();
    int first = 0;
    if (axes != 0) first = learned || has_blobs ? layer.sample_axis(options) : layer.axis(options);
    if (axes < 0) axes = std::ssize(x) - first;
    if (first + axes > std::ssize(x)) refuse("the input {} has no {} axes from axis {} on", to_string(x), axes, first);
    span.assign(x.begin() + first, x.begin() + first + axes);
    aligned.assign(x.size(), 1);
    std::ranges::copy(span, aligned.begin() + first);

    values = learned ? filled(layer, options, span, initial) : layer.bottoms[1];
    if (layer.shape(values) != span) {
      refuse("the second bottom, {}, does not match {} from axis {} on", to_string(layer.shape(values)), to_string(x),
             first);
    }
    values = layer.reshape(values, aligned);
  }

  Shape span;
  Shape aligned;
  TensorId values;
};

Tops scale(Layer& layer) {
  const Block options = layer.block.child("scale_param");
  const Operand factors(layer, options, options.flag("bias_term"), 1);
  const TensorId shifts = bias(layer, options, factors.span);
  const TensorId scaled = layer.multiply(layer.bottoms[0], factors.values);
  return {shifts == kAbsent ? scaled : layer.add(scaled, layer.reshape(shifts, factors.aligned))};
}

Tops shift(Layer& layer) {
  return {layer.add(layer.bottoms[0], Operand(layer, layer.block.child("bias_param"), false, 0).values)};
}

constexpr std::array kTypes{
    LayerType{"Convolution", convolution, {1, kAnyNumber}, {1, kAnyNumber}},
    LayerType{"Deconvolution", deconvolution, {1, kAnyNumber}, {1, kAnyNumber}},
    LayerType{"Embed", embed},
    LayerType{"PReLU", prelu},
    LayerType{"Parameter", parameter, {0, 0}},
    LayerType{"Bias", shift, {1, 2}},
    LayerType{"InnerProduct", inner_product},
    LayerType{"BatchNorm", batch_norm},
    LayerType{"Scale", scale, {1, 2}},
};

}  // namespace

std::span<const LayerType> weighted_layers() { return kTypes; }

}  // namespace windlass::caffe
