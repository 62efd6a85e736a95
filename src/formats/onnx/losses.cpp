#include "formats/onnx/losses.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>

#include "base/fail.hpp"
#include "formats/onnx/builder.hpp"
#include "formats/onnx/roles.hpp"
#include "graph/shape_inference.hpp"

namespace windlass::onnx {
namespace {

using op::UnaryFunction;

constexpr std::int64_t kIgnoredLabel = -100;  // PyTorch's

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Shape without_axis(Shape shape, int axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

[[noreturn]] void refuse_misfit(const Value& output, const Value& target) {
  refuse("the output has samples of shape {}, which do not fit targets of shape {}",
         to_string(without_axis(output.shape, 0)), to_string(without_axis(target.shape, 0)));
}

/// An output without the squashing that it ends in, if any.
struct Scores {
  Value logits;
  std::optional<int> softmax_axis;
};

/// Where an axis of the node's input is in its output.
int axis_after(const Node& node, const Graph& graph, int axis) {
  if (const auto* transpose = std::get_if<op::Transpose>(&node.op)) {
    return static_cast<int>(std::ranges::find(transpose->axes, axis) - transpose->axes.begin());
  }
  const Shape& shape = graph[node.output(0)].shape;
  const auto [outer, extent, inner] = around_axis(graph[node.input(0)].shape, axis);
  for (int after = 0; after < std::ssize(shape); ++after) {
    if (shape[after] == extent && element_count(std::span(shape).first(after)) == outer) return after;
  }
  refuse("the output's classes are no longer along one axis after its softmax");
}

/// A net that ends in the loss's own squashing gives probabilities, perhaps rearranged. The loss then starts from what
/// went into that.
Scores scores_of(Builder& b, const Value& output, Loss::Kind kind) {
  std::vector<Node> moves;
  const Node* node = b.producer(output.tensor);
  for (; node != nullptr && node->is<op::Reshape, op::Transpose>(); node = b.producer(node->input(0)))
    moves.push_back(*node);
  if (node == nullptr) return {output};
  const auto* unary = std::get_if<op::Unary>(&node->op);
  const auto* softmax = std::get_if<op::Softmax>(&node->op);
  if (kind == Loss::Kind::bce ? unary == nullptr || unary->function != UnaryFunction::sigmoid : softmax == nullptr)
    return {output};
  Scores scores{b.value_of(node->input(0)), softmax != nullptr ? std::optional(softmax->axis) : std::nullopt};
  for (const Node& move : std::views::reverse(moves)) {
    if (scores.softmax_axis) scores.softmax_axis = axis_after(move, b.graph(), *scores.softmax_axis);
    scores.logits = b.emit(move.op, {scores.logits});
  }
  return scores;
}

Value elementwise_loss(Builder& b, Loss::Kind kind, const Value& output, const Value& target) {
  if (kind == Loss::Kind::cross_entropy) {
    const auto [logits, softmax_axis] = scores_of(b, output, kind);
    const int axis = softmax_axis.value_or(1);
    if (axis >= output.rank() || output.shape[axis] == 1) {
      refuse("cross-entropy needs a score for each class, and the output has only one: use --loss bce");
    }
    return b.sum(b.multiply(target, b.subtract(b.log_sum_exp(logits, {axis}), logits)), {axis});
  }
  if (kind == Loss::Kind::bce) {
    const Value logits = scores_of(b, output, kind).logits;
    return b.subtract(b.unary({UnaryFunction::softplus}, logits), b.multiply(logits, target));
  }
  return b.unary({kind == Loss::Kind::mse ? UnaryFunction::square : UnaryFunction::abs}, b.subtract(output, target));
}

/// The classes are along a final softmax's axis; or else the second, as in PyTorch, or the last.
void add_class_metrics(Builder& b, Net& net, const std::string& suffix, const Value& output, const Value& labels,
                       std::size_t field) {
  const auto fits = [&](int axis) {
    return axis > 0 && axis < output.rank() &&
           without_ones(without_axis(output.shape, axis)) == without_ones(labels.shape);
  };
  const auto [logits, softmax_axis] = scores_of(b, output, Loss::Kind::cross_entropy);
  const op::Classes classes{softmax_axis.value_or(fits(1) ? 1 : output.rank() - 1), kIgnoredLabel};
  if (!fits(classes.axis)) refuse_misfit(output, labels);
  Metric metric{.name = "loss" + suffix,
                .sum = b.emit(op::CrossEntropy{classes}, {logits, labels}).tensor,
                .loss_weight = 1,
                .labels = LabelField{field, output.shape[classes.axis], kIgnoredLabel},
                .counts_valid_labels = true};
  net.metrics.push_back(metric);
  metric.name = "accuracy" + suffix;
  metric.kind = Metric::Kind::accuracy;
  metric.sum = b.emit(op::TopKHits{classes}, {logits, labels}).tensor;
  metric.loss_weight = 0;
  net.metrics.push_back(metric);
}

}  // namespace

void require_output(const std::string& name, const File& file, const std::string& flag) {
  const auto names = names_of(file.outputs);
  if (std::ranges::count(names, name) == 0) {
    refuse("{}: there is no output '{}'; the outputs are {}", flag, name, fmt::join(names, ", "));
  }
}

Loss parse_loss(const std::string& text, const File& file) {
  using enum Loss::Kind;
  const std::map<std::string, Loss::Kind> kinds{
      {"cross-entropy", cross_entropy}, {"bce", bce}, {"mse", mse}, {"l1", l1}, {"output", output}};
  const auto colon = text.find(':');
  const auto kind = kinds.find(text.substr(0, colon));
  if (kind == kinds.end()) refuse("--loss {}: expected cross-entropy, bce, mse, l1 or output:NAME", text);
  if (colon == std::string::npos && file.outputs.size() > 1) {
    refuse("--loss {0}: say which output, as in {0}:{1}; the outputs are {2}", text, file.outputs[0].name,
           fmt::join(names_of(file.outputs), ", "));
  }
  Loss loss{kind->second, colon == std::string::npos ? file.outputs[0].name : text.substr(colon + 1)};
  require_output(loss.output, file, "--loss " + text);
  return loss;
}

void add_mean(Net& net, Metric metric, TensorId values) {
  metric.count_per_sample = static_cast<double>(element_count(without_axis(net.graph[values].shape, 0)));
  metric.sum = sum_all(net.graph, values, metric.name);
  net.metrics.push_back(std::move(metric));
}

void add_comparison(Net& net, Loss::Kind kind, const std::string& suffix, TensorId output, TensorId target,
                    std::size_t field) {
  Builder b(net.graph);
  b.name = "loss" + suffix;
  const Value prediction = b.value_of(output);
  const Value truth = b.value_of(target);
  if (without_ones(prediction.shape) == without_ones(truth.shape)) {
    const Value losses = elementwise_loss(b, kind, prediction, b.reshape(truth, prediction.shape));
    add_mean(net, {.name = "loss" + suffix, .loss_weight = 1}, losses.tensor);
  } else if (kind == Loss::Kind::cross_entropy) {
    add_class_metrics(b, net, suffix, prediction, truth, field);
  } else {
    refuse_misfit(prediction, truth);
  }
}

}  // namespace windlass::onnx
