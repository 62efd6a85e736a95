#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/backend.hpp"
#include "base/range.hpp"
#include "data/batch.hpp"
#include "formats/model.hpp"
#include "ps/wire.hpp"
#include "train/phase_data.hpp"

namespace windlass {

/// Runs one bound phase of a model on rows of a batch, with one program for each number of rows. The training phase
/// also computes gradients. All that it is given must outlive it.
class NetRunner {
 public:
  NetRunner(const Model& model, Phase phase, const PhaseData& data, Backend& backend);

  const std::vector<Metric>& metrics() const { return metrics_; }

  /// The fields that `check_and_count` reads.
  std::vector<LabelField> label_fields() const;

  std::size_t field_count() const { return data_->fields().size(); }

  bool has_batch_norm() const { return has_batch_norm_; }

  /// Before anything is compiled. BatchNorm will cover the `samples` that all workers run together.
  void use_statistics_of(std::int64_t samples) { statistics_samples_ = samples; }

  /// Before anything is compiled. The factors of these gradients will follow the metrics in each program's results.
  void give_factors_of(std::vector<FactoredMatrix> matrices) { factored_ = std::move(matrices); }

  Plan plan(std::int64_t rows) const;

  /// Compiles it on first use.
  Program& program_for(std::int64_t rows);

  /// What a metric's sum over any `samples` samples is divided by; nothing if that depends on their labels.
  std::optional<double> fixed_count(const Metric& metric, std::int64_t samples) const;

  /// Refuses a value that picks no row of its table, naming its sample.
  void check_indices(const Batch& batch, Range rows) const;

  /// Does that, and refuses a label that is no class, naming its sample. Adds each metric's count over the rows to
  /// `counts`.
  void check_and_count(const Batch& batch, Range rows, std::span<double> counts) const;

  /// Makes the gradients those of the weighted losses, each divided by its count.
  void scale_losses(std::span<const double> counts);

  /// The plans' feeds, from this row of the batch on. Valid until the next call.
  std::span<const void* const> feeds(const Batch& batch, std::int64_t first_row);

  /// Adds each metric's sum over the rows to `sums`. Fills in the arguments' feeds.
  /// Training gives up, before it changes any weight, at a loss that is not finite; it then returns false.
  bool run(const Batch& batch, Range rows, RunArguments arguments, std::span<double> sums);

  /// The weighted sum of the losses, each divided by its count.
  double loss(std::span<const double> sums, std::span<const double> counts) const;

 private:
  const Model* model_;
  Phase phase_;
  const Dataset* data_;
  Backend* backend_;
  std::vector<Metric> metrics_;
  std::vector<LabelField> indices_;
  bool has_batch_norm_ = false;
  std::optional<std::int64_t> statistics_samples_;
  std::vector<FactoredMatrix> factored_;
  std::map<std::int64_t, std::unique_ptr<Program>> programs_;
  std::vector<float> scales_;       // one for each metric
  std::vector<const void*> feeds_;  // the fields, the positions, then the scales of the losses
};

}  // namespace windlass
