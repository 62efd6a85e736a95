// The layers whose first top is a metric. The graph computes its sum; the count that divides it is the whole job's.

#include <algorithm>
#include <array>

#include "formats/caffe/layer.hpp"
#include "graph/shape_inference.hpp"

namespace windlass::caffe {
namespace {

bool keeps_values(const Node& node) {
  const auto* steps = std::get_if<op::Preprocess>(&node.op);
  if (steps == nullptr) return std::holds_alternative<op::Reshape>(node.op);
  return steps->crop.empty() && steps->scale == 1 && node.input(2) == kAbsent;
}

/// The field whose values x holds unchanged, if there is one.
std::optional<std::size_t> field_behind(const Net& net, TensorId x) {
  for (auto i = net.graph.nodes.size(); i-- > 0;) {
    const Node& node = net.graph.nodes[i];
    if (node.output(0) == x && keeps_values(node)) x = node.input(0);
  }
  const auto found = std::ranges::find(net.fields, x);
  if (found == net.fields.end()) return std::nullopt;
  return found - net.fields.begin();
}

double per_sample(const Layer& layer, std::int64_t count) {
  return static_cast<double>(count) / static_cast<double>(layer.assembly.batch());
}

/// A metric of scores and labels, divided as a loss_param's `normalization` says.
Metric class_metric(const Layer& layer, const op::Classes& classes, const std::string& normalization) {
  const auto [outer, extent, inner] = around_axis(layer.shape(layer.bottoms[0]), classes.axis);
  Metric metric;
  if (const auto field = field_behind(layer.assembly.net, layer.bottoms[1])) {
    metric.labels = {*field, extent, classes.ignored_label};
  }
  metric.counts_valid_labels = normalization == "VALID" && classes.ignored_label.has_value();
  if (metric.counts_valid_labels && !metric.labels) {
    refuse("with an ignore_label, the labels must come unchanged from a data layer, so that they can be counted");
  }
  metric.count_per_sample = normalization == "NONE"
                                ? 1.0 / static_cast<double>(layer.assembly.own_batch)
                                : per_sample(layer, normalization == "BATCH_SIZE" ? outer : outer * inner);
  return metric;
}

Tops softmax_with_loss(Layer& layer) {
  const Block options = layer.block.child("loss_param");
  const op::Classes classes{layer.sample_axis(layer.block.child("softmax_param")),
                            options.given<std::int64_t>("ignore_label")};
  auto normalization = options.text("normalization");
  if (!options.has("normalization") && options.given<bool>("normalize") == false) normalization = "BATCH_SIZE";
  const TensorId sum = layer.apply(op::CrossEntropy{classes}, layer.bottoms);
  layer.metric = class_metric(layer, classes, normalization);
  return {sum};
}

Tops euclidean_loss(Layer& layer) {
  const Shape shape = layer.shape(layer.bottoms[0]);
  const Shape other = layer.shape(layer.bottoms[1]);
  if (shape[0] != other[0] || element_count(shape) != element_count(other)) {
    refuse("the bottoms {} and {} differ in size", to_string(shape), to_string(other));
  }
  const TensorId target = layer.reshape(layer.bottoms[1], shape);
  const TensorId error = layer.apply(op::Binary{op::BinaryFunction::subtract}, {layer.bottoms[0], target});
  layer.metric = {.count_per_sample = per_sample(layer, 2 * shape[0])};
  return {sum_all(layer.graph(), layer.apply(op::Unary{op::UnaryFunction::square}, {error}), layer.name)};
}

Tops accuracy(Layer& layer) {
  const Block options = layer.block.child("accuracy_param");
  const op::Classes classes{layer.sample_axis(options), options.given<std::int64_t>("ignore_label")};
  const TensorId hits = layer.apply(op::TopKHits{classes, options.integer("top_k")}, layer.bottoms);
  Metric metric = class_metric(layer, classes, "VALID");
  metric.kind = Metric::Kind::accuracy;
  layer.metric = metric;
  return {hits};
}

constexpr std::array kTypes{
    LayerType{"SoftmaxWithLoss", softmax_with_loss, {2, 2}, {0, 1}},
    LayerType{"EuclideanLoss", euclidean_loss, {2, 2}, {0, 1}},
    LayerType{"Accuracy", accuracy, {2, 2}},
};

}  // namespace

std::span<const LayerType> loss_layers() { return kTypes; }

}  // namespace windlass::caffe
