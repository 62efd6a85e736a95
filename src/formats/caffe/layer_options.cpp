// Blocks of options that several layers have: fillers and windows.

#include <cmath>

#include "formats/caffe/layer.hpp"

namespace windlass::caffe {
namespace {

float fan(const Block& filler, const Shape& shape) {
  const auto count = static_cast<float>(element_count(shape));
  const auto across = [&](std::size_t axis) {
    return axis < shape.size() ? count / static_cast<float>(shape[axis]) : count;
  };
  const auto norm = filler.text("variance_norm");
  if (norm == "AVERAGE") return (across(0) + across(1)) / 2;
  return across(norm == "FAN_IN" ? 0 : 1);
}

Filler gaussian(const Block& filler, const Shape& shape) {
  Filler normal{Filler::Kind::normal, filler.real("mean"), filler.real("std")};
  if (normal.b < 0) filler.refuse_at("std", "std must not be negative");
  const auto sparse = filler.at_least(-1, "sparse");
  if (sparse >= 0) {
    const auto outputs = shape.empty() ? 1 : shape[0];
    if (sparse > outputs) filler.refuse_at("sparse", "sparse must be at most the {} outputs", outputs);
    normal.density = static_cast<float>(sparse) / static_cast<float>(outputs);
  }
  return normal;
}

/// `field`, or else the pair `stem`_h and `stem`_w.
Shape per_axis_or_pair(const Block& options, const std::string& field, const std::string& stem, std::size_t axes,
                       std::int64_t otherwise) {
  const auto height = stem + "_h";
  const auto width = stem + "_w";
  if (!options.has(height) && !options.has(width)) return per_axis(options, field, axes, otherwise);
  if (options.has(field)) options.refuse_at(field, "give either {} or {} and {}", field, height, width);
  if (axes != 2) options.refuse_at(height, "{} and {} need 2 spatial axes, not {}", height, width, axes);
  const std::int64_t least = stem == "pad" ? 0 : 1;
  return {options.at_least(least, height), options.at_least(least, width)};
}

}  // namespace

Filler read_filler(const Block& filler, const Shape& shape) {
  using enum Filler::Kind;
  const auto type = filler.text("type");
  if (type == "gaussian") return gaussian(filler, shape);
  if (filler.integer("sparse") != -1) filler.refuse_at("sparse", "only a gaussian filler can be sparse");
  if (type == "constant") return {constant, filler.real("value")};
  if (type == "uniform") {
    if (filler.real("min") > filler.real("max")) filler.refuse_at("min", "min is greater than max");
    return {uniform, filler.real("min"), filler.real("max")};
  }
  if (type == "xavier") {
    const float bound = std::sqrt(3 / fan(filler, shape));
    return {uniform, -bound, bound};
  }
  if (type == "msra") return {normal, 0, std::sqrt(2 / fan(filler, shape))};
  if (type == "positive_unitball") return {unit_row_sums};
  if (type == "bilinear") {
    if (shape.size() != 4 || shape[2] != shape[3]) filler.refuse_at("type", "bilinear needs a square 2-D kernel");
    return {bilinear};
  }
  filler.refuse_at("type",
                   "there is no filler \"{}\"; use constant, uniform, gaussian, xavier, msra, positive_unitball or "
                   "bilinear",
                   type);
}

Shape per_axis(const Block& options, std::string_view field, std::size_t axes, std::int64_t otherwise) {
  Shape values = options.all<std::int64_t>(field);
  if (values.size() <= 1) values.assign(axes, values.empty() ? otherwise : std::int64_t{values.front()});
  if (values.size() != axes)
    options.refuse_at(field, "{} has {} values for {} spatial axes", field, values.size(), axes);
  return values;
}

op::Window read_window(const Block& options, const Shape& input, const std::optional<Shape>& otherwise) {
  if (input.size() < 3 || input.size() > 5) {
    refuse("the input {} must have a batch, channels and 1 to 3 spatial axes", to_string(input));
  }
  const auto axes = input.size() - 2;
  const bool has_kernel = options.has("kernel_size") || options.has("kernel_h") || options.has("kernel_w");
  if (!has_kernel && !otherwise) options.refuse_at("kernel_size", "kernel_size is missing");
  if (has_kernel && otherwise) options.refuse_at("kernel_size", "global pooling takes no kernel size");
  const Shape pads = per_axis_or_pair(options, "pad", "pad", axes, 0);
  op::Window window{otherwise ? *otherwise : per_axis_or_pair(options, "kernel_size", "kernel", axes, 0),
                    per_axis_or_pair(options, "stride", "stride", axes, 1), pads, pads, Shape(axes, 1)};
  if (element_count(window.kernel) == 0) options.refuse_at("kernel_size", "kernel_size must be at least 1");
  if (element_count(window.strides) == 0) options.refuse_at("stride", "stride must be at least 1");
  return window;
}

}  // namespace windlass::caffe
