#include "train/net_runner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.hpp"
#include "graph/factors.hpp"
#include "graph/global_statistics.hpp"
#include "train/scores.hpp"

namespace windlass {
namespace {

struct LossNotFinite : std::exception {};

/// The number of labels in the rows that are not ignored.
template <typename Label>
std::int64_t check_labels(const Dataset& data, const Batch& batch, Range rows, const LabelField& spec) {
  const Field& field = data.fields()[spec.field];
  const std::int64_t per_sample = element_count(field.shape);
  const auto* labels = reinterpret_cast<const Label*>(batch.field(spec.field).data());
  std::int64_t valid = 0;
  for (std::int64_t i = rows.begin * per_sample; i < rows.end * per_sample; ++i) {
    const double label = labels[i];
    if (spec.ignored_label && label == static_cast<double>(*spec.ignored_label)) continue;
    if (!(label >= 0 && label < static_cast<double>(spec.classes) && label == std::floor(label))) {
      refuse("{}: '{}' is {}, but the net's {} classes are the whole numbers from 0 to {}",
             data.locate(batch.samples()[i / per_sample]), field.name, labels[i], spec.classes, spec.classes - 1);
    }
    ++valid;
  }
  return valid;
}

std::int64_t check_field(const Dataset& data, const Batch& batch, Range rows, const LabelField& spec) {
  const bool bytes = data.fields()[spec.field].type == ElementType::u8;
  return (bytes ? check_labels<std::uint8_t> : check_labels<float>)(data, batch, rows, spec);
}

}  // namespace

NetRunner::NetRunner(const Model& model, Phase phase, const PhaseData& data, Backend& backend)
    : model_(&model), phase_(phase), data_(data.samples.get()), backend_(&backend), feeds_(data_->fields().size() + 1) {
  const Net net = model.build(phase, data.net_batch);
  metrics_ = net.metrics;
  indices_ = net.indices;
  has_batch_norm_ = std::ranges::any_of(net.graph.nodes, [](const Node& node) { return node.is<op::BatchNorm>(); });
  scales_.resize(metrics_.size());
  for (std::size_t i = 0; i < metrics_.size(); ++i) {
    if (phase == Phase::train && metrics_[i].loss_weight != 0) feeds_.push_back(&scales_[i]);
  }
}

std::optional<double> NetRunner::fixed_count(const Metric& metric, std::int64_t samples) const {
  if (!metric.counts_valid_labels) return metric.count_per_sample * static_cast<double>(samples);
  expect(metric.labels.has_value(), "a metric that counts labels says where they are");
  if (metric.labels->ignored_label) return std::nullopt;
  return static_cast<double>(samples * element_count(data_->fields()[metric.labels->field].shape));
}

std::vector<LabelField> NetRunner::label_fields() const {
  std::vector<LabelField> fields = indices_;
  for (const Metric& metric : metrics_) {
    if (metric.labels) fields.push_back(*metric.labels);
  }
  return fields;
}

void NetRunner::check_indices(const Batch& batch, Range rows) const {
  for (const LabelField& indices : indices_) check_field(*data_, batch, rows, indices);
}

void NetRunner::check_and_count(const Batch& batch, Range rows, std::span<double> counts) const {
  check_indices(batch, rows);
  for (std::size_t i = 0; i < metrics_.size(); ++i) {
    const std::int64_t valid = metrics_[i].labels ? check_field(*data_, batch, rows, *metrics_[i].labels) : 0;
    counts[i] += fixed_count(metrics_[i], rows.size()).value_or(static_cast<double>(valid));
  }
}

void NetRunner::scale_losses(std::span<const double> counts) {
  for (std::size_t i = 0; i < metrics_.size(); ++i) {
    scales_[i] = static_cast<float>(per_count(metrics_[i].loss_weight, counts[i]));
  }
}

std::span<const void* const> NetRunner::feeds(const Batch& batch, std::int64_t first_row) {
  const auto& fields = data_->fields();
  for (std::size_t i = 0; i < fields.size(); ++i) {
    feeds_[i] = batch.field(i).subspan(first_row * fields[i].sample_bytes()).data();
  }
  feeds_[fields.size()] = batch.positions().subspan(first_row).data();
  return feeds_;
}

bool NetRunner::run(const Batch& batch, Range rows, RunArguments arguments, std::span<double> sums) {
  arguments.feeds = feeds(batch, rows.begin);
  Program& program = program_for(rows.size());
  if (phase_ == Phase::train) {
    arguments.on_result = [this, &program](std::size_t i) {
      if (i >= metrics_.size() || metrics_[i].loss_weight == 0 || std::isfinite(program.result(i).front())) return;
      throw LossNotFinite();
    };
  }
  try {
    program.run(arguments);
  } catch (const LossNotFinite&) {
    std::ranges::fill(sums, std::numeric_limits<double>::quiet_NaN());
    return false;
  }
  for (std::size_t i = 0; i < metrics_.size(); ++i) sums[i] += program.result(i).front();
  return true;
}

double NetRunner::loss(std::span<const double> sums, std::span<const double> counts) const {
  double total = 0;
  for (std::size_t i = 0; i < metrics_.size(); ++i) {
    if (metrics_[i].loss_weight != 0) total += metrics_[i].loss_weight * per_count(sums[i], counts[i]);
  }
  return total;
}

Plan NetRunner::plan(std::int64_t rows) const {
  Net net = model_->build(phase_, rows);
  if (statistics_samples_) use_global_statistics(net.graph, rows, *statistics_samples_);
  Plan plan = phase_ == Phase::train ? plan_training(net, model_->parameters()) : plan_inference(net);
  for (const FactoredMatrix& matrix : factored_) give_factors(plan, matrix.offset);
  return plan;
}

Program& NetRunner::program_for(std::int64_t rows) {
  auto& program = programs_[rows];
  if (!program) program = backend_->compile(plan(rows));
  return *program;
}

}  // namespace windlass
