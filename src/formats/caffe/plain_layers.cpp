// The layers that have no parameters and report nothing.

#include <algorithm>
#include <array>

#include "formats/caffe/layer.hpp"

namespace windlass::caffe {
namespace {

Tops relu(Layer& layer) {
  const float slope = layer.block.child("relu_param").real("negative_slope");
  return {layer.apply(op::Unary{op::UnaryFunction::relu, slope}, layer.bottoms)};
}

template <op::UnaryFunction kFunction>
Tops activation(Layer& layer) {
  return {layer.apply(op::Unary{kFunction}, layer.bottoms)};
}

Tops dropout(Layer& layer) {
  if (layer.phase == Phase::test) return layer.bottoms;
  const float ratio = layer.block.child("dropout_param").real("dropout_ratio");
  return {layer.apply(op::Dropout{ratio, layer.key}, {layer.bottoms[0], layer.assembly.net.positions})};
}

Tops softmax(Layer& layer) {
  return {layer.apply(op::Softmax{layer.sample_axis(layer.block.child("softmax_param"))}, layer.bottoms)};
}

Shape pooled_size(const op::Window& window, const Shape& input, bool round_up) {
  const bool padded = std::ranges::max(window.pads_begin) > 0;
  Shape size;
  for (std::size_t i = 0; i < input.size(); ++i) {
    const auto stride = window.strides[i];
    const auto pad = window.pads_begin[i];
    const auto room = input[i] + 2 * pad - window.kernel[i] + (round_up ? stride - 1 : 0);
    const auto windows = room < 0 ? 0 : room / stride + 1;
    const bool last_starts_outside = padded && (windows - 1) * stride >= input[i] + pad;
    size.push_back(last_starts_outside ? windows - 1 : windows);
  }
  return size;
}

Tops pooling(Layer& layer) {
  const Block options = layer.block.child("pooling_param");
  const auto method = options.text("pool");
  if (method == "STOCHASTIC") options.refuse_at("pool", "STOCHASTIC pooling is not supported");
  const Shape x = layer.shape(layer.bottoms[0]);
  const Shape plane(x.begin() + std::min<std::ptrdiff_t>(2, std::ssize(x)), x.end());
  const bool global = options.flag("global_pooling");
  const op::Window window = read_window(options, x, global ? std::optional(plane) : std::nullopt);
  if (global && (std::ranges::max(window.pads_begin) != 0 || std::ranges::max(window.strides) != 1)) {
    options.refuse_at("global_pooling", "global pooling takes no padding or stride");
  }
  const auto kind = method == "MAX" ? op::PoolKind::max : op::PoolKind::average;
  const bool round_up = options.text("round_mode") == "CEIL";
  return {layer.apply(op::Pool{kind, window, pooled_size(window, plane, round_up)}, layer.bottoms)};
}

Tops eltwise(Layer& layer) {
  const Block options = layer.block.child("eltwise_param");
  const auto operation = options.text("operation");
  std::vector<TensorId> terms = layer.bottoms;
  for (const TensorId term : terms) {
    if (layer.shape(term) != layer.shape(terms[0])) {
      refuse("the bottoms {} and {} differ in shape", to_string(layer.shape(terms[0])), to_string(layer.shape(term)));
    }
  }
  const auto coefficients = options.all<float>("coeff");
  if (!coefficients.empty() && (operation != "SUM" || coefficients.size() != terms.size())) {
    options.refuse_at("coeff", "coeff is for SUM alone, and given once for each bottom");
  }
  for (std::size_t i = 0; i < coefficients.size(); ++i) {
    if (coefficients[i] != 1) terms[i] = layer.apply(op::Unary{op::UnaryFunction::scale, coefficients[i]}, {terms[i]});
  }
  op::Binary combine{op::BinaryFunction::add};
  if (operation == "PROD") combine.function = op::BinaryFunction::multiply;
  if (operation == "MAX") combine.function = op::BinaryFunction::max;
  // The order of the operands gives a tied maximum's gradient to the bottom that Caffe gives it to.
  TensorId so_far = layer.apply(combine, {terms[0], terms[1]});
  for (std::size_t i = 2; i < terms.size(); ++i) so_far = layer.apply(combine, {terms[i], so_far});
  return {so_far};
}

Tops concat(Layer& layer) {
  const Block options = layer.block.child("concat_param");
  const bool legacy = options.has("concat_dim");
  if (legacy && options.has("axis")) options.refuse_at("concat_dim", "give either axis or concat_dim");
  return {layer.apply(op::Concat{layer.axis(options, legacy ? "concat_dim" : "axis")}, layer.bottoms)};
}

Tops flatten(Layer& layer) {
  const Block options = layer.block.child("flatten_param");
  const int first = layer.axis(options);
  const int last = layer.axis(options, "end_axis");
  if (last < first) options.refuse_at("end_axis", "end_axis comes before axis");
  Shape shape = layer.shape(layer.bottoms[0]);
  shape[first] = element_count(std::span(shape).subspan(first, last - first + 1));
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return {layer.reshape(layer.bottoms[0], shape)};
}

constexpr std::array kTypes{
    LayerType{"ReLU", relu},
    LayerType{"Sigmoid", activation<op::UnaryFunction::sigmoid>},
    LayerType{"TanH", activation<op::UnaryFunction::tanh>},
    LayerType{"Dropout", dropout},
    LayerType{"Softmax", softmax},
    LayerType{"Pooling", pooling},
    LayerType{"Eltwise", eltwise, {2, kAnyNumber}},
    LayerType{"Concat", concat, {1, kAnyNumber}},
    LayerType{"Flatten", flatten},
};

}  // namespace

std::span<const LayerType> plain_layers() { return kTypes; }

}  // namespace windlass::caffe
