// The layers that have no parameters and combine the values of a window, a plane or an axis.

#include <algorithm>
#include <array>

#include "formats/caffe/layer.hpp"
#include "graph/shape_inference.hpp"

namespace windlass::caffe {
namespace {

using op::UnaryFunction;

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

op::PoolKind pool_kind(const Block& options) {
  const auto method = options.text("pool");
  if (method == "STOCHASTIC") options.refuse_at("pool", "STOCHASTIC pooling is not supported; use MAX or AVE");
  return method == "MAX" ? op::PoolKind::max : op::PoolKind::average;
}

Shape plane_of(const Shape& x) { return {x.begin() + std::min<std::ptrdiff_t>(2, std::ssize(x)), x.end()}; }

Tops pooling(Layer& layer) {
  const Block options = layer.block.child("pooling_param");
  const Shape x = layer.shape(layer.bottoms[0]);
  const bool global = options.flag("global_pooling");
  const op::Window window = read_window(options, x, global ? std::optional(plane_of(x)) : std::nullopt);
  if (global && (std::ranges::max(window.pads_begin) != 0 || std::ranges::max(window.strides) != 1)) {
    options.refuse_at("global_pooling", "global pooling takes no padding or stride");
  }
  const bool round_up = options.text("round_mode") == "CEIL";
  return {layer.apply(op::Pool{pool_kind(options), window, pooled_size(window, plane_of(x), round_up)}, layer.bottoms)};
}

Tops pyramid_pooling(Layer& layer) {
  const Block options = layer.block.child("spp_param");
  const Shape x = layer.shape(layer.bottoms[0]);
  if (x.size() != 4) refuse("the input {} must be a batch of images", to_string(x));
  const auto levels = options.at_least(1, "pyramid_height");
  std::vector<TensorId> parts;
  for (std::int64_t bins = 1; std::ssize(parts) < levels; bins *= 2) {
    const Shape kernel{ceil_div(x[2], bins), ceil_div(x[3], bins)};
    const Shape pads{(kernel[0] * bins - x[2] + 1) / 2, (kernel[1] * bins - x[3] + 1) / 2};
    const op::Window window{kernel, kernel, pads, pads, {1, 1}};
    const TensorId pooled =
        layer.apply(op::Pool{pool_kind(options), window, pooled_size(window, plane_of(x), true)}, layer.bottoms);
    if (levels == 1) return {pooled};
    parts.push_back(layer.rows_of(pooled));
  }
  return {layer.apply(op::Concat{1}, parts)};
}

Tops local_response(Layer& layer) {
  const Block options = layer.block.child("lrn_param");
  const TensorId x = layer.bottoms[0];
  const auto size = options.integer("local_size");
  if (size % 2 == 0) options.refuse_at("local_size", "local_size must be odd");
  const float alpha = options.real("alpha");
  const float beta = options.real("beta");
  if (options.text("norm_region") == "ACROSS_CHANNELS") {
    return {layer.apply(op::Lrn{size / 2, alpha / static_cast<float>(size), beta, options.real("k")}, {x})};
  }
  const Shape plane = plane_of(layer.shape(x));
  const auto each = [&](std::int64_t value) { return Shape(plane.size(), value); };
  const op::Pool around{op::PoolKind::average, {each(size), each(1), each(size / 2), each(size / 2), each(1)}, plane};
  const TensorId energy = layer.apply(around, {layer.unary(UnaryFunction::square, x)});
  return {layer.multiply(x, layer.unary(UnaryFunction::power, layer.affine(energy, alpha, 1), -beta))};
}

Tops mean_variance(Layer& layer) {
  const Block options = layer.block.child("mvn_param");
  const Shape shape = layer.shape(layer.bottoms[0]);
  const int first = options.flag("across_channels") ? 1 : 2;
  if (std::ssize(shape) < 2) refuse("the input {} has no channel axis", to_string(shape));
  const auto count = static_cast<float>(element_count(std::span(shape).subspan(first)));
  const auto mean = [&](TensorId x) { return layer.affine(layer.sum_from(x, first), 1 / count); };
  const TensorId centred = layer.subtract(layer.bottoms[0], mean(layer.bottoms[0]));
  if (!options.flag("normalize_variance")) return {centred};

  const TensorId variance = mean(layer.unary(UnaryFunction::square, centred));
  const TensorId deviation = layer.affine(layer.unary(UnaryFunction::power, variance, 0.5F), 1, options.real("eps"));
  const TensorId factor = layer.unary(UnaryFunction::power, deviation, -1);
  const TensorId slope = layer.affine(layer.unary(UnaryFunction::power, deviation, -3), -0.5F);
  return {layer.multiply(centred, layer.with_slope(factor, slope, variance))};
}

/// Over the batch too, the result is a metric.
Tops reduction(Layer& layer) {
  const Block options = layer.block.child("reduction_param");
  const int axis = layer.axis(options) == 0 ? 0 : layer.sample_axis(options);
  const auto operation = options.text("operation");
  TensorId x = layer.bottoms[0];
  Shape shape = layer.shape(x);
  const auto terms = static_cast<double>(element_count(std::span(shape).subspan(axis)));
  if (operation == "ASUM" || operation == "SUMSQ")
    x = layer.unary(operation == "ASUM" ? UnaryFunction::abs : UnaryFunction::square, x);
  double factor = options.real("coeff");
  if (axis == 0) {
    const auto batch = layer.samples == Samples::absent ? layer.assembly.own_batch : layer.assembly.batch();
    layer.metric = {.kind = layer.block.has("loss_weight") ? Metric::Kind::loss : Metric::Kind::other,
                    .count_per_sample = operation == "MEAN" ? terms / static_cast<double>(batch)
                                                            : 1 / static_cast<double>(layer.assembly.own_batch)};
  } else if (operation == "MEAN") {
    factor /= terms;
  }
  shape.resize(axis);
  return {layer.reshape(layer.affine(layer.sum_from(x, axis), static_cast<float>(factor)), shape)};
}

Tops arg_max(Layer& layer) {
  const Block options = layer.block.child("argmax_param");
  const auto k = options.at_least(1, "top_k");
  const bool values = options.flag("out_max_val");
  if (options.has("axis")) {
    return {
        layer.graph().apply_all(op::TopK{layer.sample_axis(options), k}, layer.bottoms, layer.name)[values ? 0 : 1]};
  }
  const auto found = layer.graph().apply_all(op::TopK{1, k}, {layer.rows_of(layer.bottoms[0])}, layer.name);
  Shape shape{layer.shape(found[0])[0], values ? 2 : 1, k};
  shape.resize(std::max(shape.size(), layer.shape(layer.bottoms[0]).size()), 1);
  return {layer.reshape(values ? layer.apply(op::Concat{1}, {found[1], found[0]}) : found[1], shape)};
}

constexpr std::array kTypes{
    LayerType{"Softmax", softmax},    LayerType{"Pooling", pooling},   LayerType{"SPP", pyramid_pooling},
    LayerType{"LRN", local_response}, LayerType{"MVN", mean_variance}, LayerType{"Reduction", reduction},
    LayerType{"ArgMax", arg_max},
};

}  // namespace

std::span<const LayerType> region_layers() { return kTypes; }

}  // namespace windlass::caffe
