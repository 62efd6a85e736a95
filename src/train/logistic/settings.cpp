#include "train/logistic/settings.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/fail.hpp"
#include "base/portable.hpp"
#include "train/logistic/keyed_batch.hpp"
#include "train/logistic/logistic.hpp"

namespace windlass {
namespace {

using Kind = SparseRule::Kind;

constexpr std::int64_t kSampleRows = 2048;
constexpr std::int64_t kSampleBytes = 4 << 20;

constexpr std::int64_t kLeastStepsAnEpoch = 256;
constexpr std::int64_t kSmallestBatch = 16;
constexpr double kLeastSteps = 1500;
constexpr double kMostEpochs = 50;

/// What some rows from all over the data are like.
struct Sample {
  double features = 0;      // in a row, on average
  double squared_norm = 0;  // likewise
  bool only_ones = true;
  std::uint64_t checksum = 0;
};

Sample sample_of(const SparseText& text) {
  const std::int64_t fitting = ceil_div(kSampleBytes, ceil_div(text.files().bytes(), text.size()));
  std::vector<std::int64_t> numbers(std::min({text.size(), kSampleRows, fitting}));
  for (std::int64_t i = 0; i < std::ssize(numbers); ++i)
    numbers[i] = even_part(text.size(), std::ssize(numbers), i).begin;
  KeyedBatch batch;
  batch.read(text, numbers, KeyedBatch::Labels::required);
  const SparseRows& rows = batch.rows();

  const auto first_with = [&](float label) { return std::ranges::find(rows.labels, label) - rows.labels.begin(); };
  if (std::max({first_with(-1), first_with(0), first_with(1)}) < std::ssize(numbers)) {
    refuse("{} has the label -1, {} has 0 and {} has 1, but logistic regression tells two classes apart",
           text.locate(numbers[first_with(-1)]), text.locate(numbers[first_with(0)]),
           text.locate(numbers[first_with(1)]));
  }

  const auto count = static_cast<double>(rows.size());
  Sample sample{.features = static_cast<double>(rows.keys.size()) / count};
  RandomKey checksum;
  for (const float label : rows.labels) checksum = checksum.fork(label > 0 ? 1 : 0);
  for (std::size_t i = 0; i < rows.keys.size(); ++i) {
    const float value = rows.values[i];
    sample.squared_norm += double{value} * value / count;
    sample.only_ones = sample.only_ones && (value == 0 || std::abs(value) == 1);
    checksum = checksum.fork(rows.keys[i]).fork(std::bit_cast<std::uint32_t>(value));
  }
  sample.checksum = checksum.bits;
  return sample;
}

Kind choose_kind(const TrainOptions& options) {
  if (options.ftrl) return Kind::ftrl;
  return options.optimizer == UpdateRule::sgd ? Kind::sgd : Kind::adagrad;
}

// SGD's is the inverse of a bound on the loss's curvature. The others' makes the first steps of all a row's features
// together move its prediction by about as much, however many there are.
double default_rate(Kind kind, const Sample& sample) {
  return kind == Kind::sgd ? 4 / (1 + sample.squared_norm) : 0.6 / std::sqrt(1 + sample.features);
}

}  // namespace

void refuse_logistic_options(const TrainOptions& options) {
  for (const auto& [given, name] : {std::pair{options.ftrl, "--optimizer ftrl"},
                                    {options.l1.has_value(), "--l1"},
                                    {options.l2.has_value(), "--l2"},
                                    {options.format != RowFormat::automatic, "--format"}}) {
    if (given) refuse("{} is for --net {}", name, kLogisticNet);
  }
}

void check_logistic_options(const TrainOptions& options) {
  for (const auto& [given, name] : {std::pair{!options.solver.empty(), "--solver"},
                                    {options.momentum.value_or(0) != 0, "--momentum"},
                                    {options.clip_norm.has_value(), "--clip-norm"},
                                    {options.micro_batch.has_value(), "--micro-batch"},
                                    {!options.objective.losses.empty(), "--loss"},
                                    {options.schedule || options.warmup > 0, "--schedule or --warmup"},
                                    {options.beta2 || options.epsilon, "--beta2 or --epsilon"},
                                    {options.bf16_wire, "--wire bf16"},
                                    {options.sync.outer_lr || options.sync.outer_momentum, "an outer step"},
                                    {options.machine.device == Device::cuda, "--device cuda"}}) {
    if (given) refuse("{} is for nets, and not for --net {}", name, kLogisticNet);
  }
  if (options.optimizer && options.optimizer != UpdateRule::sgd && options.optimizer != UpdateRule::adagrad) {
    refuse("--net {} takes --optimizer sgd, adagrad or ftrl", kLogisticNet);
  }
  if (options.l2 && options.weight_decay) refuse("--l2 and --weight-decay are the same penalty: give one");
  if (options.weights.size() > 1) refuse("--net {} starts from one model: give --weights once", kLogisticNet);
  if (options.data.empty()) refuse("--net {} needs --data", kLogisticNet);
}

LogisticSettings choose_logistic_settings(const TrainOptions& options, const SparseText& text, int workers) {
  const Sample sample = sample_of(text);
  const Kind kind = choose_kind(options);
  const auto per_step = std::bit_floor(static_cast<std::uint64_t>(text.size() / kLeastStepsAnEpoch));
  const std::int64_t batch = std::clamp(static_cast<std::int64_t>(per_step), kSmallestBatch, kLargestLogisticBatch);

  TrainOptions filled = options;
  filled.optimizer = kind == Kind::sgd ? UpdateRule::sgd : UpdateRule::adagrad;
  filled.momentum = 0;
  filled.lr = options.lr.value_or(default_rate(kind, sample));
  filled.weight_decay = options.l2.value_or(options.weight_decay.value_or(0));
  if (!options.batch && !options.global_batch)
    filled.global_batch = options.resumed ? options.resumed->global_batch : batch;
  if (!options.iters && !options.epochs) {
    const double epoch_steps = static_cast<double>(text.size()) / static_cast<double>(batch);
    filled.epochs = std::min(std::ceil(kLeastSteps / epoch_steps), kMostEpochs);
  }
  const RunSettings run =
      choose_run_settings(filled, {}, {.samples = text.size(), .workers = workers, .validates = !options.val.empty()});
  return {run,
          {.kind = kind,
           .scaled = kind != Kind::sgd && !sample.only_ones,
           .rate = static_cast<float>(*filled.lr),
           .l1 = options.l1.value_or(0),
           .l2 = *filled.weight_decay,
           .batch = static_cast<float>(run.global_batch)},
          sample.checksum};
}

std::string to_string(const SparseRule& rule) {
  return fmt::format("{}{}, L1 {:g}, L2 {:g}",
                     std::array{"sgd", "adagrad", "ftrl"}.at(static_cast<std::size_t>(rule.kind)),
                     rule.scaled ? " on scaled features" : "", rule.l1, rule.l2);
}

std::uint64_t sample_checksum(const SparseText& text) { return sample_of(text).checksum; }

}  // namespace windlass
