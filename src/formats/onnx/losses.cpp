#include "formats/onnx/losses.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "formats/onnx/builder.hpp"
#include "formats/onnx/roles.hpp"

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

/// A net that ends in the loss's own squashing gives probabilities. The loss then starts from what went into that.
Value logits_of(Builder& b, const Value& output, const Op& squashing) {
  const Node* node = b.producer(output.tensor);
  if (node == nullptr || node->op.index() != squashing.index()) return output;
  const auto* unary = std::get_if<op::Unary>(&node->op);
  const bool same = unary != nullptr ? unary->function == UnaryFunction::sigmoid
                                     : std::get<op::Softmax>(node->op).axis == std::get<op::Softmax>(squashing).axis;
  return same ? b.value_of(node->input(0)) : output;
}

Value elementwise_loss(Builder& b, Loss::Kind kind, const Value& output, const Value& target) {
  if (kind == Loss::Kind::cross_entropy) {
    if (output.rank() < 2) refuse_misfit(output, target);
    const Value logits = logits_of(b, output, op::Softmax{1});
    return b.sum(b.multiply(target, b.subtract(b.log_sum_exp(logits, {1}), logits)), {1});
  }
  if (kind == Loss::Kind::bce) {
    const Value logits = logits_of(b, output, op::Unary{UnaryFunction::sigmoid});
    return b.subtract(b.unary({UnaryFunction::softplus}, logits), b.multiply(logits, target));
  }
  return b.unary({kind == Loss::Kind::mse ? UnaryFunction::square : UnaryFunction::abs}, b.subtract(output, target));
}

/// The classes are along the second axis, as in PyTorch, or else along the last.
void add_class_metrics(Builder& b, Net& net, const std::string& suffix, const Value& output, const Value& labels,
                       std::size_t field) {
  const auto fits = [&](int axis) {
    return axis > 0 && axis < output.rank() &&
           without_ones(without_axis(output.shape, axis)) == without_ones(labels.shape);
  };
  const op::Classes classes{fits(1) ? 1 : output.rank() - 1, kIgnoredLabel};
  if (!fits(classes.axis)) refuse_misfit(output, labels);
  const Value logits = logits_of(b, output, op::Softmax{classes.axis});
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
    if (kind == Loss::Kind::cross_entropy && truth.count() == truth.shape[0]) {
      refuse("cross-entropy needs a score for each class, and the output has only one: use --loss bce");
    }
    const Value losses = elementwise_loss(b, kind, prediction, b.reshape(truth, prediction.shape));
    add_mean(net, {.name = "loss" + suffix, .loss_weight = 1}, losses.tensor);
  } else if (kind == Loss::Kind::cross_entropy) {
    add_class_metrics(b, net, suffix, prediction, truth, field);
  } else {
    refuse_misfit(prediction, truth);
  }
}

}  // namespace windlass::onnx
