// The layers whose first top is a metric. The graph computes its sum; the count that divides it is the whole job's.

#include <algorithm>
#include <array>
#include <numeric>

#include "formats/caffe/caffemodel.hpp"
#include "formats/caffe/layer.hpp"
#include "graph/shape_inference.hpp"

namespace windlass::caffe {
namespace {

using op::BinaryFunction;
using op::UnaryFunction;

double per_sample(const Layer& layer, std::int64_t count) {
  return static_cast<double>(count) / static_cast<double>(layer.assembly.batch());
}

/// A metric of scores and labels, divided as a loss_param's `normalization` says.
Metric class_metric(const Layer& layer, AroundAxis scores, std::optional<std::int64_t> ignored_label,
                    const std::string& normalization) {
  const auto [outer, classes, inner] = scores;
  Metric metric;
  if (const auto field = layer.field_behind(layer.bottoms[1])) metric.labels = {*field, classes, ignored_label};
  metric.counts_valid_labels = normalization == "VALID" && ignored_label.has_value();
  if (metric.counts_valid_labels && !metric.labels) {
    refuse("with an ignore_label, the labels must come unchanged from a data layer, so that they can be counted");
  }
  metric.count_per_sample = normalization == "NONE"
                                ? 1.0 / static_cast<double>(layer.assembly.own_batch)
                                : per_sample(layer, normalization == "BATCH_SIZE" ? outer : outer * inner);
  return metric;
}

std::optional<std::int64_t> ignored_label(const Layer& layer) {
  return layer.block.child("loss_param").given<std::int64_t>("ignore_label");
}

std::string normalization(const Layer& layer, const char* otherwise) {
  const Block options = layer.block.child("loss_param");
  if (options.has("normalization")) return options.text("normalization");
  if (options.has("normalize")) return options.flag("normalize") ? "VALID" : "BATCH_SIZE";
  return otherwise;
}

/// Makes the layer a loss over classes along `axis`.
Tops softmax_loss_tops(Layer& layer, int axis, TensorId sum) {
  layer.metric = class_metric(layer, around_axis(layer.shape(layer.bottoms[0]), axis), ignored_label(layer),
                              normalization(layer, "VALID"));
  return {sum};
}

/// For scores [outer, classes, inner]: 1 at each label's class, and 0 elsewhere.
TensorId one_hot(const Layer& layer, AroundAxis scores) {
  const Shape given = layer.shape(layer.bottoms[1]);
  if (element_count(given) != scores.outer * scores.inner) {
    refuse("the scores {} need {} labels, not {}", to_string(layer.shape(layer.bottoms[0])),
           scores.outer * scores.inner, to_string(given));
  }
  std::vector<float> classes(scores.extent);
  std::iota(classes.begin(), classes.end(), 0.0F);
  const TensorId labels = layer.reshape(layer.bottoms[1], {scores.outer, 1, scores.inner});
  return layer.apply(op::Binary{BinaryFunction::equal},
                     {labels, layer.graph().constant({1, scores.extent, 1}, classes)});
}

/// 0 where a label is ignored, and `values` elsewhere.
TensorId unless_ignored(const Layer& layer, TensorId values, const Shape& labels_shape) {
  const auto ignored = ignored_label(layer);
  if (!ignored) return values;
  const TensorId labels = layer.reshape(layer.bottoms[1], labels_shape);
  return layer.multiply(
      values, layer.affine(layer.with_number(BinaryFunction::equal, labels, static_cast<float>(*ignored)), -1, 1));
}

/// The first two bottoms, each as one row per sample.
std::pair<TensorId, TensorId> paired_rows(const Layer& layer) {
  const TensorId a = layer.rows_of(layer.bottoms[0]);
  const TensorId b = layer.rows_of(layer.bottoms[1]);
  if (layer.shape(a) != layer.shape(b)) {
    refuse("the bottoms {} and {} differ in size", to_string(layer.shape(layer.bottoms[0])),
           to_string(layer.shape(layer.bottoms[1])));
  }
  return {a, b};
}

/// Makes the layer a loss over one label per sample. Returns its scores and their `one_hot`, both [N, classes, 1].
std::pair<TensorId, TensorId> scores_and_truth(Layer& layer) {
  const Shape rows = layer.shape(layer.rows_of(layer.bottoms[0]));
  const AroundAxis scores{rows[0], rows[1], 1};
  layer.metric = class_metric(layer, scores, std::nullopt, "BATCH_SIZE");
  return {layer.reshape(layer.bottoms[0], {rows[0], rows[1], 1}), one_hot(layer, scores)};
}

TensorId total(const Layer& layer, TensorId x) { return sum_all(layer.graph(), x, layer.name); }

Tops softmax_with_loss(Layer& layer) {
  const int axis = layer.sample_axis(layer.block.child("softmax_param"));
  return softmax_loss_tops(layer, axis, layer.apply(op::CrossEntropy{{axis, ignored_label(layer)}}, layer.bottoms));
}

Tops infogain(Layer& layer) {
  const Block options = layer.block.child("infogain_loss_param");
  if (!options.has("source")) options.refuse_at("source", "source is missing");
  const int axis = layer.sample_axis(options);
  const AroundAxis scores = around_axis(layer.shape(layer.bottoms[0]), axis);
  const auto [outer, classes, inner] = scores;
  const auto matrix = read_blob_file(locate(options.text("source"), options.file()), "infogain matrix");
  const TensorId gains = layer.graph().constant({1, classes, classes}, matrix.values({classes, classes}));
  const TensorId weights = layer.apply(op::MatMul{.transpose_a = true}, {gains, one_hot(layer, scores)});

  const TensorId x = layer.reshape(layer.bottoms[0], {outer, classes, inner});
  const TensorId shifted = layer.subtract(x, layer.apply(op::TopK{}, {x}));
  const TensorId sums = layer.apply(op::Sum{{outer, 1, inner}}, {layer.unary(UnaryFunction::exp, shifted)});
  const TensorId surprises = layer.subtract(layer.unary(UnaryFunction::log, sums), shifted);
  return softmax_loss_tops(layer, axis,
                           total(layer, unless_ignored(layer, layer.multiply(weights, surprises), {outer, 1, inner})));
}

Tops sigmoid_cross_entropy(Layer& layer) {
  const auto [logits, targets] = paired_rows(layer);
  const Shape shape = layer.shape(logits);
  layer.metric = class_metric(layer, {shape[0], 2, shape[1]}, ignored_label(layer), normalization(layer, "BATCH_SIZE"));
  if (!layer.metric->counts_valid_labels) layer.metric->labels.reset();  // targets need not be 0 or 1
  const TensorId products = layer.multiply(logits, targets);
  const TensorId losses = layer.subtract(layer.unary(UnaryFunction::softplus, logits), products);
  return {total(layer, unless_ignored(layer, losses, shape))};
}

Tops multinomial_logistic(Layer& layer) {
  constexpr float kLeastProbability = 1e-20F;
  const auto [probabilities, truth] = scores_and_truth(layer);
  const TensorId chosen = layer.sum_from(layer.multiply(probabilities, truth), 1);
  const TensorId floored = layer.with_number(BinaryFunction::max, chosen, kLeastProbability);
  const TensorId logs = layer.unary(UnaryFunction::log, floored);
  return {layer.affine(
      total(layer, layer.with_slope(logs, layer.unary(UnaryFunction::reciprocal_or_zero, floored), chosen)), -1)};
}

Tops hinge(Layer& layer) {
  const auto [scores, truth] = scores_and_truth(layer);
  const TensorId wrongness = layer.multiply(scores, layer.affine(truth, -2, 1));
  const TensorId excess = layer.unary(UnaryFunction::relu, layer.affine(wrongness, 1, 1));
  const bool squared = layer.block.child("hinge_loss_param").text("norm") == "L2";
  return {total(layer, squared ? layer.unary(UnaryFunction::square, excess) : excess)};
}

/// Makes the layer a loss that is halved and divided by the batch. Returns the squares of its bottoms' differences.
TensorId squared_errors(Layer& layer) {
  const auto [a, b] = paired_rows(layer);
  layer.metric = {.count_per_sample = per_sample(layer, 2 * layer.shape(a)[0])};
  return layer.unary(UnaryFunction::square, layer.subtract(a, b));
}

Tops euclidean_loss(Layer& layer) { return {total(layer, squared_errors(layer))}; }

Tops contrastive(Layer& layer) {
  const Block options = layer.block.child("contrastive_loss_param");
  const TensorId squares = layer.sum_from(squared_errors(layer), 1);
  const auto short_of_margin = [&](TensorId x) {
    return layer.unary(UnaryFunction::relu, layer.affine(x, -1, options.real("margin")));
  };
  TensorId apart = kAbsent;
  if (options.flag("legacy_version")) {
    apart = short_of_margin(squares);
  } else {
    constexpr float kLeastDistance = 1e-4F;  // keeps the gradient of equal pairs finite
    const TensorId distance = layer.unary(UnaryFunction::power, squares, 0.5F);
    const TensorId gap = short_of_margin(distance);
    const TensorId inverse =
        layer.unary(UnaryFunction::reciprocal_or_zero, layer.affine(distance, -1, -kLeastDistance));
    const TensorId slope = layer.multiply(gap, inverse);
    apart = layer.with_slope(layer.unary(UnaryFunction::square, gap), slope, squares);
  }
  const TensorId differ =
      layer.with_number(BinaryFunction::equal, layer.reshape(layer.bottoms[2], layer.shape(squares)), 0);
  const TensorId together = layer.multiply(squares, layer.affine(differ, -1, 1));
  return {total(layer, layer.add(together, layer.multiply(apart, differ)))};
}

Tops accuracy(Layer& layer) {
  const Block options = layer.block.child("accuracy_param");
  const op::Classes classes{layer.sample_axis(options), options.given<std::int64_t>("ignore_label")};
  const TensorId hits = layer.apply(op::TopKHits{classes, options.integer("top_k")}, layer.bottoms);
  Metric metric =
      class_metric(layer, around_axis(layer.shape(layer.bottoms[0]), classes.axis), classes.ignored_label, "VALID");
  metric.kind = Metric::Kind::accuracy;
  layer.metric = metric;
  return {hits};
}

constexpr std::array kTypes{
    LayerType{"SoftmaxWithLoss", softmax_with_loss, {2, 2}, {0, 1}},
    LayerType{"SigmoidCrossEntropyLoss", sigmoid_cross_entropy, {2, 2}, {0, 1}},
    LayerType{"MultinomialLogisticLoss", multinomial_logistic, {2, 2}, {0, 1}},
    LayerType{"InfogainLoss", infogain, {2, 2}, {0, 1}},
    LayerType{"HingeLoss", hinge, {2, 2}, {0, 1}},
    LayerType{"ContrastiveLoss", contrastive, {3, 3}, {0, 1}},
    LayerType{"EuclideanLoss", euclidean_loss, {2, 2}, {0, 1}},
    LayerType{"Accuracy", accuracy, {2, 2}},
};

}  // namespace

std::span<const LayerType> loss_layers() { return kTypes; }

}  // namespace windlass::caffe
