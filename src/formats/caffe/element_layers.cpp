// The layers that work on each element by itself, and have no parameters.

#include <array>
#include <cmath>

#include "formats/caffe/layer.hpp"

namespace windlass::caffe {
namespace {

using op::UnaryFunction;

template <UnaryFunction kFunction>
Tops activation(Layer& layer) {
  return {layer.unary(kFunction, layer.bottoms[0])};
}

Tops relu(Layer& layer) {
  return {layer.unary(UnaryFunction::relu, layer.bottoms[0], layer.block.child("relu_param").real("negative_slope"))};
}

Tops elu(Layer& layer) {
  const Block options = layer.block.child("elu_param");
  if (options.real("alpha") < 0) options.refuse_at("alpha", "alpha must not be negative");
  return {layer.unary(UnaryFunction::elu, layer.bottoms[0], options.real("alpha"))};
}

TensorId scaled_and_shifted(const Layer& layer, const Block& options) {
  return layer.affine(layer.bottoms[0], options.real("scale"), options.real("shift"));
}

Tops power(Layer& layer) {
  const Block options = layer.block.child("power_param");
  const float exponent = options.real("power");
  if (exponent == 0 || options.real("scale") == 0) {
    return {layer.affine(layer.bottoms[0], 0, std::pow(options.real("shift"), exponent))};
  }
  const TensorId base = scaled_and_shifted(layer, options);
  if (exponent == 1) return {base};
  return {layer.unary(exponent == 2 ? UnaryFunction::square : UnaryFunction::power, base, exponent)};
}

float log_of_base(const Block& options) {
  const float base = options.real("base");
  if (base == -1) return 1;
  if (base <= 0 || base == 1) options.refuse_at("base", "base must be positive and not 1, or else -1 for e");
  return std::log(base);
}

Tops exponential(Layer& layer) {
  const Block options = layer.block.child("exp_param");
  return {layer.unary(UnaryFunction::exp, layer.affine(scaled_and_shifted(layer, options), log_of_base(options)))};
}

Tops logarithm(Layer& layer) {
  const Block options = layer.block.child("log_param");
  return {layer.affine(layer.unary(UnaryFunction::log, scaled_and_shifted(layer, options)), 1 / log_of_base(options))};
}

Tops threshold(Layer& layer) {
  return {layer.with_number(op::BinaryFunction::greater, layer.bottoms[0],
                            layer.block.child("threshold_param").real("threshold"))};
}

Tops dropout(Layer& layer) {
  if (layer.phase == Phase::test) return layer.bottoms;
  const float ratio = layer.block.child("dropout_param").real("dropout_ratio");
  const auto arranged = [&](TensorId x) { return layer.time_major() ? layer.swap_leading_axes(x) : x; };
  return {
      arranged(layer.apply(op::Dropout{ratio, layer.key}, {arranged(layer.bottoms[0]), layer.assembly.net.positions}))};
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
    terms[i] = layer.affine(terms[i], coefficients[i]);
  }
  op::Binary combine{op::BinaryFunction::add};
  if (operation == "PROD") combine.function = op::BinaryFunction::multiply;
  if (operation == "MAX") combine.function = op::BinaryFunction::max;
  // The order of the operands gives a tied maximum's gradient to the bottom that Caffe gives it to.
  TensorId so_far = layer.apply(combine, {terms[0], terms[1]});
  for (std::size_t i = 2; i < terms.size(); ++i) so_far = layer.apply(combine, {terms[i], so_far});
  return {so_far};
}

constexpr std::array kTypes{
    LayerType{"ReLU", relu},
    LayerType{"ELU", elu},
    LayerType{"Sigmoid", activation<UnaryFunction::sigmoid>},
    LayerType{"TanH", activation<UnaryFunction::tanh>},
    LayerType{"AbsVal", activation<UnaryFunction::abs>},
    LayerType{"BNLL", activation<UnaryFunction::softplus>},
    LayerType{"Power", power},
    LayerType{"Exp", exponential},
    LayerType{"Log", logarithm},
    LayerType{"Threshold", threshold},
    LayerType{"Dropout", dropout},
    LayerType{"Eltwise", eltwise, {2, kAnyNumber}},
};

}  // namespace

std::span<const LayerType> element_layers() { return kTypes; }

}  // namespace windlass::caffe
