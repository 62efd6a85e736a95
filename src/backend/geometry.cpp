#include "backend/geometry.hpp"

#include <array>
#include <limits>

#include "base/fail.hpp"
#include "graph/layouts.hpp"
#include "graph/shape_inference.hpp"

namespace windlass {

maths::ClassScores class_scores(const Shape& scores, const op::Classes& classes) {
  const auto [outer, extent, inner] = around_axis(scores, classes.axis);
  return {outer * inner, extent, inner, classes.ignored_label.has_value(),
          static_cast<float>(classes.ignored_label.value_or(0))};
}

GatherGeometry::GatherGeometry(const Shape& table, int axis, const Tensor& indices)
    : outer(around_axis(table, axis).outer),
      rows(table[axis]),
      inner(around_axis(table, axis).inner),
      picks(indices.count()) {}

PoolGeometry::PoolGeometry(const op::Pool& pool, const Shape& input_shape)
    : kind(pool.kind), batch(input_shape[0]), channels(input_shape[1]) {
  if (element_count(input_shape) / batch > std::numeric_limits<int>::max()) {
    refuse("one sample of {} is past pooling's limit of 2^31 elements", to_string(input_shape));
  }
  const std::array axes{&depth, &height, &width};
  const op::Window& window = pool.window;
  for (std::size_t i = 0; i < window.kernel.size(); ++i) {
    const auto at = [&](const Shape& values) { return static_cast<int>(values[i]); };
    *axes.at(axes.size() - window.kernel.size() + i) = {static_cast<int>(input_shape[i + 2]),
                                                        at(pool.output_size),
                                                        at(window.kernel),
                                                        at(window.strides),
                                                        at(window.pads_begin),
                                                        at(window.pads_end)};
  }
}

ResampleGeometry::ResampleGeometry(const Graph& graph, const Node& node) {
  const int axis = std::get<op::Resample>(node.op).axis;
  const Tensor& y = graph[node.output(0)];
  from = graph[node.input(0)].shape[axis];
  to = y.shape[axis];
  inner = around_axis(y.shape, axis).inner;
  if (y.layout == Layout::channels_last && axis > 0) inner = axis == 1 ? 1 : inner * y.shape[1];
  outer = y.count() / to / inner;
}

PreprocessGeometry::PreprocessGeometry(const Graph& graph, const Node& node) {
  const auto& preprocess = std::get<op::Preprocess>(node.op);
  const Tensor& raw = graph[node.input(0)];
  const Tensor& y = graph[node.output(0)];
  batch = raw.shape[0];
  channels = raw.rank() > 2 ? raw.shape[1] : 1;
  raw_width = width = raw.count() / batch / channels;
  if (preprocess.mirror || !preprocess.crop.empty()) {
    raw_height = raw.shape[2];
    raw_width = raw.shape[3];
    height = y.shape[2];
    width = y.shape[3];
  }
  channels_last = !lies_as(y, Layout::plain);
  mean_per_channel = node.input(2) != kAbsent && graph[node.input(2)].count() != raw_count();
  random_crop = preprocess.random_crop;
  mirror = preprocess.mirror;
  scale = preprocess.scale;
  key = preprocess.key;
}

}  // namespace windlass
