#include "backend/cpu/conv/convolution.hpp"

#include <algorithm>

namespace windlass::cpu {
namespace {

// Far enough below 2^31 that padding, packing and taking a few samples at once stay below it too.
constexpr std::int64_t kMostElements = std::int64_t{1} << 26;

/// The last two entries, where a 1-D shape's height is `absent`.
Pair last_two(std::span<const std::int64_t> values, int absent) {
  return {values.size() == 2 ? static_cast<int>(values[0]) : absent, static_cast<int>(values.back())};
}

Image image_of(const Tensor& tensor, std::int64_t groups) {
  const Pair size = last_two(std::span(tensor.shape).subspan(2), 1);
  return {size.y, size.x, static_cast<int>(tensor.shape[1] / groups), static_cast<int>(tensor.shape[1])};
}

template <typename Op>
std::optional<Convolution> completed(Convolution conv, const Op& op, const Tensor& in, const Tensor& out) {
  const op::Window& window = op.window;
  if (window.kernel.size() > 2 || std::ranges::max(window.dilations) != 1) return std::nullopt;
  for (std::size_t i = 0; i < window.kernel.size(); ++i) {
    if (std::max(window.pads_begin[i], window.pads_end[i]) >= window.kernel[i]) return std::nullopt;
    if (window.strides[i] > in.shape[i + 2]) return std::nullopt;
  }
  const auto weights = element_count(window.kernel) * in.shape[1] / op.groups * out.shape[1];
  if (std::max({in.count() / in.shape[0], out.count() / in.shape[0], weights}) > kMostElements) return std::nullopt;
  conv.batch = in.shape[0];
  conv.in = image_of(in, op.groups);
  conv.out = image_of(out, op.groups);
  conv.kernel = last_two(window.kernel, 1);
  conv.stride = last_two(window.strides, 1);
  conv.pad = last_two(window.pads_begin, 0);
  return conv;
}

}  // namespace

std::optional<Convolution> describe_convolution(const Graph& graph, const Node& node) {
  if (const auto* conv = std::get_if<op::Conv>(&node.op)) {
    const Convolution pass{
        .x = node.input(0), .w = node.input(1), .bias = node.input(2), .y = node.output(0), .relu = conv->relu};
    return completed(pass, *conv, graph[pass.x], graph[pass.y]);
  }
  if (const auto* grad = std::get_if<op::ConvInputGrad>(&node.op)) {
    const Convolution pass{.w = node.input(1), .dy = node.input(0), .addend = node.input(2), .dx = node.output(0)};
    return completed(pass, *grad, graph[pass.dx], graph[pass.dy]);
  }
  if (const auto* grad = std::get_if<op::ConvWeightGrad>(&node.op)) {
    const Convolution pass{.x = node.input(0), .dy = node.input(1), .dw = node.output(0)};
    return completed(pass, *grad, graph[pass.x], graph[pass.dy]);
  }
  return std::nullopt;
}

}  // namespace windlass::cpu
