#include "graph/shape_inference.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/fail.hpp"

namespace windlass {
namespace {

using Outputs = std::vector<Tensor>;

Tensor shaped(Shape shape, ElementType type = ElementType::f32) { return {.shape = std::move(shape), .type = type}; }

Shape broadcast(const Shape& a, const Shape& b) {
  const auto fits = [](std::int64_t x, std::int64_t y) { return x == y || x == 1 || y == 1; };
  if (!std::ranges::equal(a, b, fits)) refuse("the shapes {} and {} do not match", to_string(a), to_string(b));
  Shape both(a.size());
  std::ranges::transform(a, b, both.begin(), [](std::int64_t x, std::int64_t y) { return std::max(x, y); });
  return both;
}

void check_window(const op::Window& window, const Shape& input) {
  const auto axes = window.kernel.size();
  if (axes < 1 || axes > 3) refuse("a window has 1 to 3 spatial axes, not {}", axes);
  if (input.size() != axes + 2) refuse("a {}-D window does not fit the input {}", axes, to_string(input));
  const auto check = [&](const char* what, const Shape& values, std::int64_t least) {
    if (values.size() != axes) refuse("the {} has {} values for {} spatial axes", what, values.size(), axes);
    if (std::ranges::min(values) < least || std::ranges::max(values) > std::numeric_limits<int>::max()) {
      refuse("the {} is {}; it must be at least {} and below 2^31", what, to_string(values), least);
    }
  };
  check("kernel size", window.kernel, 1);
  check("stride", window.strides, 1);
  check("dilation", window.dilations, 1);
  check("padding", window.pads_begin, 0);
  check("padding", window.pads_end, 0);
}

class Inference {
 public:
  Inference(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  Outputs operator()(const op::Conv& conv) const {
    const Shape y = convolved(shape(0), conv.window, conv.groups);
    require(2, "bias", {y[1]});
    return {shaped(y)};
  }

  Outputs operator()(const op::ConvInputGrad& grad) const {
    require(0, "input", convolved(grad.input_shape, grad.window, grad.groups));
    require(2, "addend", grad.input_shape);
    return {shaped(grad.input_shape)};
  }

  Outputs operator()(const op::ConvWeightGrad& grad) const {
    Shape weights{shape(1)[1], shape(0)[1] / grad.groups};
    weights.insert(weights.end(), grad.window.kernel.begin(), grad.window.kernel.end());
    Outputs outputs{shaped(weights)};
    if (grad.bias) outputs.push_back(shaped({weights[0]}));
    return outputs;
  }

  Outputs operator()(const op::Pool& pool) const {
    const Shape& x = shape(0);
    const op::Window& window = pool.window;
    check_window(window, x);
    expect(pool.output_size.size() == window.kernel.size(), "one output extent per spatial axis");
    if (std::ranges::max(window.dilations) != 1) refuse("pooling cannot be dilated");
    Shape y{x[0], x[1]};
    for (std::size_t i = 0; i < window.kernel.size(); ++i) {
      const auto size = pool.output_size[i];
      if (size < 1) refuse("a window of {} does not fit the input {}", to_string(window.kernel), to_string(x));
      if (window.pads_begin[i] >= window.kernel[i] ||
          (size - 1) * window.strides[i] >= x[i + 2] + window.pads_begin[i]) {
        refuse("a pooling window lies wholly outside the input {}; check the kernel, stride and padding", to_string(x));
      }
      y.push_back(size);
    }
    Outputs outputs{shaped(y)};
    if (pool.kind == op::PoolKind::max) outputs.push_back(shaped(y, ElementType::i32));
    return outputs;
  }

  Outputs operator()(const op::PoolGrad& grad) const { return {shaped(grad.input_shape)}; }

  Outputs operator()(const op::MatMul& matmul) const {
    Shape a = shape(0);
    Shape b = shape(1);
    const auto rank = a.size();
    if (rank < 2 || b.size() != rank) refuse("cannot multiply {} by {}", to_string(a), to_string(b));
    if (matmul.transpose_a) std::swap(a[rank - 2], a[rank - 1]);
    if (matmul.transpose_b) std::swap(b[rank - 2], b[rank - 1]);
    if (a[rank - 1] != b[rank - 2]) refuse("cannot multiply {} by {}", to_string(a), to_string(b));
    require(2, "bias", {b[rank - 1]});
    a[rank - 1] = b[rank - 2] = 1;
    return {shaped(broadcast(a, b))};
  }

  Outputs operator()(const op::Unary& /*unary*/) const { return {shaped(shape(0))}; }
  Outputs operator()(const op::UnaryGrad& /*grad*/) const { return {shaped(shape(0))}; }
  Outputs operator()(const op::Binary& /*binary*/) const { return {shaped(broadcast(shape(0), shape(1)))}; }

  Outputs operator()(const op::Sum& sum) const {
    require(0, "input", broadcast(shape(0), sum.shape));
    return {shaped(sum.shape)};
  }

  Outputs operator()(const op::Copy& copy) const {
    if (broadcast(shape(0), copy.shape) != copy.shape) {
      refuse("cannot repeat {} to fill {}", to_string(shape(0)), to_string(copy.shape));
    }
    return {shaped(copy.shape)};
  }

  Outputs operator()(const op::Reshape& reshape) const {
    const Tensor& x = graph_[node_.input(0)];
    if (element_count(reshape.shape) != x.count()) {
      refuse("cannot reshape {} to {}", to_string(x.shape), to_string(reshape.shape));
    }
    return {shaped(reshape.shape, x.type)};
  }

  Outputs operator()(const op::Concat& concat) const {
    check_axis(concat.axis);
    Shape y = shape(0);
    for (std::size_t i = 1; i < node_.inputs.size(); ++i) {
      Shape part = shape(i);
      const auto extent = part.size() == y.size() ? std::exchange(part[concat.axis], y[concat.axis]) : 0;
      if (part != y)
        refuse("cannot join {} and {} along axis {}", to_string(shape(0)), to_string(shape(i)), concat.axis);
      y[concat.axis] += extent;
    }
    return {shaped(y)};
  }

  Outputs operator()(const op::Slice& slice) const {
    check_axis(slice.axis);
    Shape y = shape(0);
    if (slice.begin < 0 || slice.begin >= slice.end || slice.end > y[slice.axis]) {
      refuse("axis {} of {} has no part [{}, {})", slice.axis, to_string(y), slice.begin, slice.end);
    }
    y[slice.axis] = slice.end - slice.begin;
    return {shaped(y)};
  }

  Outputs operator()(const op::Transpose& transpose) const {
    Shape y;
    for (const int axis : transpose.axes) {
      check_axis(axis);
      if (std::ranges::count(transpose.axes, axis) > 1) refuse("a transposition names axis {} twice", axis);
      y.push_back(shape(0)[axis]);
    }
    if (y.size() != shape(0).size()) refuse("a transposition of {} must name every axis", to_string(shape(0)));
    return {shaped(y)};
  }

  Outputs operator()(const op::Gather& gather) const {
    check_axis(gather.axis);
    Shape y = shape(0);
    y.insert(y.erase(y.begin() + gather.axis), shape(1).begin(), shape(1).end());
    return {shaped(y)};
  }

  Outputs operator()(const op::ScatterAdd& scatter) const { return {shaped(scatter.input_shape)}; }

  Outputs operator()(const op::Resample& resample) const {
    check_axis(resample.axis);
    Shape y = shape(0);
    y[resample.axis] = element_count(shape(1)) - 1;
    return {shaped(y)};
  }

  Outputs operator()(const op::GroupNorm& norm) const {
    check_axis(1);
    const Shape& x = shape(0);
    if (norm.groups < 1 || x[1] % norm.groups != 0) refuse("{} groups do not divide {} channels", norm.groups, x[1]);
    return {shaped(x), shaped({x[0], norm.groups}), shaped({x[0], norm.groups})};
  }

  Outputs operator()(const op::GroupNormGrad& /*grad*/) const {
    return {shaped(shape(0)), shaped({shape(0)[1]}), shaped({shape(0)[1]})};
  }

  Outputs operator()(const op::TopK& top) const {
    check_axis(top.axis);
    Shape y = shape(0);
    if (top.k < 1 || top.k > y[top.axis]) refuse("cannot take the top {} of {} values", top.k, y[top.axis]);
    y[top.axis] = top.k;
    return {shaped(y), shaped(y)};
  }

  Outputs operator()(const op::Lrn& /*lrn*/) const {
    check_axis(1);
    return {shaped(shape(0))};
  }

  Outputs operator()(const op::LrnGrad& /*grad*/) const { return {shaped(shape(0))}; }

  Outputs operator()(const op::BatchNorm& /*norm*/) const {
    check_axis(1);
    const Shape channels{shape(0)[1]};
    require(1, "scale", channels);
    require(2, "shift", channels);
    require(3, "addend", shape(0));
    return {shaped(shape(0)), shaped(channels), shaped(channels)};
  }

  Outputs operator()(const op::BatchNormGrad& grad) const {
    Outputs outputs{shaped(shape(0)), shaped(shape(2)), shaped(shape(2))};
    if (grad.addend) outputs.push_back(shaped(shape(0)));
    return outputs;
  }

  Outputs operator()(const op::Blend& /*blend*/) const {
    expect(graph_[node_.input(0)].storage == Storage::buffers, "Blend updates a buffer");
    require(1, "value", shape(0));
    return {};
  }

  Outputs operator()(const op::SumOverWorkers& /*sum*/) const { return {shaped(shape(0))}; }

  Outputs operator()(const op::Dropout& dropout) const {
    if (!(dropout.ratio >= 0 && dropout.ratio < 1)) refuse("the dropout ratio {} is not in [0, 1)", dropout.ratio);
    check_one_row_per_sample();
    return {shaped(shape(0))};
  }

  Outputs operator()(const op::Preprocess& preprocess) const {
    check_one_row_per_sample();
    const Shape& raw = graph_[node_.input(0)].shape;
    if ((preprocess.mirror || !preprocess.crop.empty()) && raw.size() != 4) {
      refuse("cropping and mirroring need images (channels x height x width), not the batch {}", to_string(raw));
    }
    const Shape sample(raw.begin() + 1, raw.end());
    if (node_.input(2) != kAbsent && (sample.empty() || shape(2) != Shape{sample[0]})) require(2, "mean", sample);
    Shape y = raw;
    if (!preprocess.crop.empty()) {
      expect(preprocess.crop.size() == 2, "a crop is {height, width}");
      std::ranges::copy(preprocess.crop, y.begin() + 2);
      if (y[2] > raw[2] || y[3] > raw[3]) {
        refuse("a crop of {} does not fit images of {}", to_string(preprocess.crop), to_string(sample));
      }
    }
    return {shaped(y)};
  }

  Outputs operator()(const op::Softmax& softmax) const {
    check_axis(softmax.axis);
    return {shaped(shape(0))};
  }

  Outputs operator()(const op::CrossEntropy& loss) const {
    check_labels(loss.classes);
    return {shaped({}), shaped(shape(0))};
  }

  Outputs operator()(const op::CrossEntropyGrad& /*grad*/) const { return {shaped(shape(1))}; }

  Outputs operator()(const op::TopKHits& hits) const {
    check_labels(hits.classes);
    const auto classes = shape(0)[hits.classes.axis];
    if (hits.k < 1 || hits.k > classes) refuse("cannot take the top {} of {} classes", hits.k, classes);
    return {shaped({})};
  }

 private:
  const Shape& shape(std::size_t input) const {
    const Tensor& tensor = graph_[node_.input(input)];
    if (tensor.type != ElementType::f32) refuse("{} is {}, not float32", tensor.name, to_string(tensor.type));
    return tensor.shape;
  }

  void require(std::size_t input, const char* what, const Shape& wanted) const {
    if (node_.input(input) != kAbsent && shape(input) != wanted) {
      refuse("the {} must have the shape {}, not {}", what, to_string(wanted), to_string(shape(input)));
    }
  }

  /// Checks the weights, which are input 1.
  Shape convolved(const Shape& x, const op::Window& window, std::int64_t groups) const {
    check_window(window, x);
    const auto filters = shape(1).empty() ? 0 : shape(1)[0];
    if (groups < 1 || x[1] % groups != 0) refuse("{} groups do not divide {} channels", groups, x[1]);
    if (filters % groups != 0) refuse("{} groups do not divide {} outputs", groups, filters);
    Shape weights{filters, x[1] / groups};
    Shape y{x[0], filters};
    for (std::size_t i = 0; i < window.kernel.size(); ++i) {
      const auto reach = window.dilations[i] * (window.kernel[i] - 1) + 1;
      const auto padded = x[i + 2] + window.pads_begin[i] + window.pads_end[i];
      if (reach > padded) refuse("a kernel spanning {} does not fit the input {}", reach, to_string(x));
      weights.push_back(window.kernel[i]);
      y.push_back((padded - reach) / window.strides[i] + 1);
    }
    require(1, "weights", weights);
    return y;
  }

  void check_axis(int axis) const {
    if (axis < 0 || std::cmp_greater_equal(axis, shape(0).size())) {
      refuse("the input {} has no axis {}", to_string(shape(0)), axis);
    }
  }

  void check_one_row_per_sample() const {
    const Shape& x = graph_[node_.input(0)].shape;
    const auto batch = graph_[node_.input(1)].count();
    if (x.empty() || x[0] != batch) refuse("the first axis of {} must be the batch of {}", to_string(x), batch);
  }

  void check_labels(const op::Classes& classes) const {
    check_axis(classes.axis);
    const auto [outer, extent, inner] = around_axis(shape(0), classes.axis);
    if (element_count(shape(1)) != outer * inner) {
      refuse("the scores {} need {} labels, not {}", to_string(shape(0)), outer * inner, to_string(shape(1)));
    }
  }

  const Graph& graph_;
  const Node& node_;
};

}  // namespace

std::vector<Tensor> infer_outputs(const Graph& graph, const Node& node) {
  return std::visit(Inference(graph, node), node.op);
}

AroundAxis around_axis(const Shape& shape, int axis) {
  const std::span extents(shape);
  return {element_count(extents.first(axis)), shape.at(axis), element_count(extents.subspan(axis + 1))};
}

}  // namespace windlass
