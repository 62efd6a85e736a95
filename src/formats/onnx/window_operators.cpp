// Convolution, pooling and resizing.

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.hpp"
#include "base/portable.hpp"
#include "formats/onnx/call.hpp"

namespace windlass::onnx {
namespace {

/// One value for each of `count` axes. The bound keeps the products of a window's sizes within 64 bits.
Shape per_axis(const Call& in, const std::string& attribute, const Shape& absent, std::int64_t least) {
  constexpr std::int64_t kMost = 1 << 22;
  Shape values = in.integers(attribute, absent);
  if (values.size() != absent.size() || std::ranges::min(values) < least || std::ranges::max(values) > kMost) {
    refuse("{} is {}, but must be {} numbers from {} to {}", attribute, to_string(values), absent.size(), least, kMost);
  }
  return values;
}

std::string_view padding_rule(const Call& in) {
  return in.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

/// With the pads that are written out.
op::Window read_window(const Call& in, const Value* weights) {
  const int axes = in[0].rank() - 2;
  if (axes < 1 || axes > 3 || (weights != nullptr && weights->rank() != in[0].rank())) {
    refuse("the input {} and the kernel need the same 1 to 3 spatial axes", to_string(in[0].shape));
  }
  const Shape kernel = weights == nullptr ? Shape(axes) : Shape(weights->shape.begin() + 2, weights->shape.end());
  const Shape pads = per_axis(in, "pads", Shape(2 * kernel.size()), 0);
  return {per_axis(in, "kernel_shape", kernel, 1), per_axis(in, "strides", Shape(axes, 1), 1),
          Shape(pads.begin(), pads.begin() + axes), Shape(pads.begin() + axes, pads.end()),
          per_axis(in, "dilations", Shape(axes, 1), 1)};
}

std::int64_t reach(const op::Window& window, std::size_t axis) {
  return window.dilations[axis] * (window.kernel[axis] - 1) + 1;
}

void share_padding(const Call& in, op::Window& window, std::size_t axis, std::int64_t total) {
  total = std::max<std::int64_t>(total, 0);
  window.pads_begin[axis] = padding_rule(in) == "SAME_UPPER" ? total / 2 : total - total / 2;
  window.pads_end[axis] = total - window.pads_begin[axis];
}

op::Window sliding_window(const Call& in, const Value* weights) {
  op::Window window = read_window(in, weights);
  for (std::size_t i = 0; i < window.kernel.size() && padding_rule(in).starts_with("SAME"); ++i) {
    const std::int64_t extent = in[0].shape[i + 2];
    share_padding(in, window, i,
                  (ceil_div(extent, window.strides[i]) - 1) * window.strides[i] + reach(window, i) - extent);
  }
  return window;
}

Values convolution(Builder& b, const Call& in) {
  const op::Conv conv{sliding_window(in, &in[1]), in.integer("group", 1)};
  return {b.emit(conv, in.has(2) && !in[2].is_all(0) ? in.all() : Values{in[0], in[1]})};
}

Values transposed_convolution(Builder& b, const Call& in) {
  op::ConvInputGrad conv{read_window(in, &in[1]), in.integer("group", 1), in[0].shape};
  op::Window& window = conv.window;
  if (conv.groups < 1 || conv.groups > in[0].shape[1]) refuse("there cannot be {} groups", conv.groups);
  conv.input_shape[1] = in[1].shape[1] * conv.groups;
  const Shape extra = per_axis(in, "output_padding", Shape(window.kernel.size()), 0);
  const Shape asked = per_axis(in, "output_shape", Shape(window.kernel.size()), 0);
  for (std::size_t i = 0; i < window.kernel.size(); ++i) {
    std::int64_t& extent = conv.input_shape[i + 2];
    const std::int64_t covered = (extent - 1) * window.strides[i] + reach(window, i);
    if (in.has("output_shape") || padding_rule(in).starts_with("SAME")) {
      extent = in.has("output_shape") ? asked[i] : extent * window.strides[i];
      share_padding(in, window, i, covered + extra[i] - extent);
    } else {
      extent = covered + extra[i] - window.pads_begin[i] - window.pads_end[i];
    }
    if (extra[i] >= window.strides[i]) window.pads_end[i] = std::max<std::int64_t>(window.pads_end[i] - extra[i], 0);
  }
  const Value y = b.emit(conv, {in[0], in[1]});
  return {in.has(2) ? b.per_channel(op::BinaryFunction::add, y, in[2]) : y};
}

Values pooling(Builder& b, const Call& in) {
  const op::PoolKind average = in.flag("count_include_pad") ? op::PoolKind::average : op::PoolKind::average_of_inside;
  op::Pool pool{in.node.type == "MaxPool" ? op::PoolKind::max : average, sliding_window(in, nullptr)};
  const op::Window& window = pool.window;
  for (std::size_t i = 0; i < window.kernel.size(); ++i) {
    const std::int64_t start = in[0].shape[i + 2] + window.pads_begin[i];
    const std::int64_t slack = start + window.pads_end[i] - reach(window, i);
    const std::int64_t stride = window.strides[i];
    const std::int64_t size = in.flag("ceil_mode")
                                  ? std::min((slack + 2 * stride - 1) / stride, ceil_div(start, stride))
                                  : (slack + stride) / stride;
    pool.output_size.push_back(size);
  }
  return {b.emit(pool, {in[0]})};
}

Values local_response(Builder& b, const Call& in) {
  const std::int64_t size = in.integer("size");
  if (size < 1 || size % 2 == 0) refuse("the size must be odd");
  const op::Lrn lrn{size / 2, in.real("alpha", 1e-4F) / static_cast<float>(size), in.real("beta", 0.75F),
                    in.real("bias", 1)};
  return {b.emit(lrn, {in[0]})};
}

/// One axis of a Resize.
struct Stretch {
  std::int64_t from;
  std::int64_t to;
  double scale;

  /// Where an output's centre lies among the inputs.
  double source(std::string_view rule, std::int64_t place) const {
    const auto x = static_cast<double>(place);
    const auto [before, after] = std::pair(static_cast<double>(from), static_cast<double>(to));
    if (rule == "asymmetric") return x / scale;
    if (rule == "align_corners") return to == 1 ? 0 : x * (before - 1) / (after - 1);
    if (rule == "pytorch_half_pixel" && to == 1) return 0;
    const double shift = rule == "half_pixel_symmetric" ? (before - after / scale) / 2 : 0;
    return shift + (x + 0.5) / scale - 0.5;
  }
};

double nearest(const Call& in, double x) {
  const auto rule = in.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  constexpr double kRounding = 1e-9;  // of a quotient that is really whole
  if (rule.ends_with("floor")) return rule == "floor" ? std::floor(x + kRounding) : std::ceil(x - 0.5 - kRounding);
  return rule == "ceil" ? std::ceil(x - kRounding) : std::floor(x + 0.5 + kRounding);
}

double cubic_weight(double distance, double a) {
  if (distance < 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return (((distance - 5) * distance + 8) * distance - 4) * a;
}

std::vector<Tap> resizing_taps(const Call& in, const Stretch& stretch) {
  const auto mode = in.choice("mode", {"nearest", "linear", "cubic"});
  const auto rule = in.choice("coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric",
                                                                 "pytorch_half_pixel", "align_corners", "asymmetric"});
  const double squeeze = in.flag("antialias") ? std::min(stretch.scale, 1.0) : 1;
  const double radius = (mode == "cubic" ? 2 : 1) / squeeze;
  const auto inside = [&](double place) { return std::clamp<std::int64_t>(std::llround(place), 0, stretch.from - 1); };
  std::vector<Tap> taps;
  for (std::int64_t to = 0; to < stretch.to; ++to) {
    const double centre = stretch.source(rule, to);
    if (mode == "nearest") {
      taps.push_back({to, inside(nearest(in, centre)), 1});
      continue;
    }
    const auto first = taps.size();
    float total = 0;
    for (auto i = std::llround(std::floor(centre - radius)) + 1; static_cast<double>(i) < centre + radius; ++i) {
      const auto place = static_cast<double>(i);
      const double distance = std::abs(place - centre) * squeeze;
      const double weight = mode == "cubic" ? cubic_weight(distance, in.real("cubic_coeff_a", -0.75F)) : 1 - distance;
      if (weight == 0 || (in.flag("exclude_outside") && inside(place) != i)) continue;
      total += taps.emplace_back(to, inside(place), static_cast<float>(weight)).weight;
    }
    for (Tap& tap : std::span(taps).subspan(first)) tap.weight /= total;
  }
  return taps;
}

Values resize(Builder& b, const Call& in) {
  const auto axes = in.has("axes") ? axes_within(in.integers("axes"), in[0].rank()) : axes_from(0, in[0].rank());
  const std::vector<double> sizes = in.numbers(3);
  std::vector<double> scales = in.numbers(2);
  if (axes.empty() || (sizes.empty() ? scales : sizes).size() != axes.size())
    refuse("it needs a scale or size for each axis");
  scales.resize(axes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) scales[i] = sizes[i] / static_cast<double>(in[0].shape[axes[i]]);
  const auto policy = in.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!sizes.empty() && policy != "stretch") {
    scales.assign(axes.size(), policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  }
  Value x = in[0];
  // The last axis first, while the tensor is small: its rows are the shortest.
  for (auto i = axes.size(); i-- > 0;) {
    const double length = static_cast<double>(x.shape[axes[i]]) * scales[i];
    if (!(length >= 0.5 && length <= kMaxElements))
      refuse("an axis of {} cannot be scaled by {}", x.shape[axes[i]], scales[i]);
    const Stretch stretch{x.shape[axes[i]], std::llround(sizes.empty() ? std::floor(length) : length), scales[i]};
    check_resampled_extent(std::max(stretch.from, stretch.to));
    if (stretch.scale != 1) x = b.resample(x, axes[i], stretch.to, resizing_taps(in, stretch));
  }
  return {x};
}

constexpr std::array kOperators{
    Operator{"AveragePool", pooling}, Operator{"Conv", convolution}, Operator{"ConvTranspose", transposed_convolution},
    Operator{"LRN", local_response},  Operator{"MaxPool", pooling},  Operator{"Resize", resize, 0b1110},
};

}  // namespace

std::span<const Operator> window_operators() { return kOperators; }

}  // namespace windlass::onnx
