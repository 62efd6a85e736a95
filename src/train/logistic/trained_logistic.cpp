#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "ps/tables/saved_shards.hpp"
#include "train/logistic/logistic.hpp"
#include "train/logistic/model_files.hpp"
#include "train/logistic/scoring.hpp"

namespace windlass {
namespace {

constexpr std::string_view kProbability = "probability";
constexpr std::string_view kMargin = "margin";
constexpr std::string_view kLabel = "label";

const std::string& model_location(const TestOptions& options) {
  if (options.weights.size() > 1 || (options.weights.empty() && options.run.empty())) {
    refuse("--net logistic needs one model: name its run's folder, a checkpoint or the folder `model`");
  }
  return options.weights.empty() ? options.run : options.weights.front();
}

const std::vector<std::string>& data_locations(const TestOptions& options) {
  if (options.data.empty()) refuse("the logistic model needs --data");
  return options.data;
}

bool has_labels(const SparseText& text) {
  SparseRows first;
  text.read(Range{0, 1}, first);
  return !std::isnan(first.labels[0]);
}

class LogisticPredictor final : public Predictor {
 public:
  /// `end` is called after the last round.
  LogisticPredictor(const SparseText& text, std::vector<std::string> features, const WeightReader& weights,
                    const Group& workers, int threads, std::function<void()> end)
      : samples_(text.size()),
        end_(std::move(end)),
        pass_(text, KeyedBatch::Labels::optional, weights, workers, threads) {
    if (has_labels(text)) columns_.push_back({.name = std::string(kLabel)});
    if (features.empty()) features.emplace_back(kProbability);
    for (const std::string& name : features) {
      if (std::ranges::count(columns_, name, &Field::name) > 0) continue;
      if (name != kProbability && name != kMargin) {
        refuse("--features {}: the logistic model has `{}` and `{}`", name, kProbability, kMargin);
      }
      columns_.push_back({.name = name});
    }
  }

  const std::vector<Field>& columns() const override { return columns_; }
  std::int64_t samples() const override { return samples_; }
  std::int64_t rounds() const override { return pass_.rounds(); }

  void next(PredictedRows& rows) override {
    const Pass::Piece piece = pass_.next();
    rows.count = piece.rows.size();
    rows.ids.clear();
    for (auto row = piece.rows.begin; row < piece.rows.end; ++row) rows.ids.push_back(std::to_string(row));
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const auto values = columns_[i].name == kLabel ? piece.labels : piece.margins;
      rows.columns[i].assign(values.begin(), values.end());
      if (columns_[i].name == kProbability) std::ranges::transform(values, rows.columns[i].begin(), probability);
    }
    if (++rounds_done_ == rounds()) end_();
  }

 private:
  std::int64_t samples_;
  std::function<void()> end_;
  std::vector<Field> columns_;
  std::int64_t rounds_done_ = 0;
  Pass pass_;
};

/// The weights are spread over all ranks.
class TrainedLogistic final : public TrainedModel {
 public:
  TrainedLogistic(const TestOptions& options, Cluster& cluster, const Machine& machine)
      : workers_(cluster.peers()),
        threads_(machine.threads),
        text_(data_locations(options), options.format, cluster.host_peers()),
        service_(cluster),
        weights_({service_, {.staleness = kAsynchronous}}) {
    // A run that goes on may publish a checkpoint while the ranks look.
    const Checkpoint found = open_model(model_location(options));
    std::string folder = found.folder();
    workers_.broadcast_resizing(folder, 0, "the model's folder");
    const Checkpoint model = folder == found.folder() ? found : open_model(folder);
    service_.drain();
    service_.on_own_shard(weights_.handle().number(), [&](const WholeShard& shard) {
      read_weights(model, [&](auto keys, auto values) { keep_own_rows(shard, keys, values); });
    });
    workers_.barrier("the model to be read");
  }

  Scores score() override {
    Scores scores = score_rows(text_, reader(), workers_, threads_);
    service_.close();
    return scores;
  }

  std::unique_ptr<Predictor> predictor(const std::vector<std::string>& features) override {
    return std::make_unique<LogisticPredictor>(text_, features, reader(), workers_, threads_,
                                               [this] { service_.close(); });
  }

 private:
  WeightReader reader() const {
    return [this](std::span<const Key> keys) { return weights_.pull_async(keys); };
  }

  const Group& workers_;
  int threads_;
  SparseText text_;
  TableService service_;
  Table<float> weights_;
};

}  // namespace

bool names_logistic_model(const TestOptions& options) {
  if (!options.net.empty() || !options.solver.empty()) return options.net == kLogisticNet;
  return holds_logistic_model(options.weights.empty() ? options.run : options.weights.front());
}

std::unique_ptr<TrainedModel> open_logistic_model(const TestOptions& options, Cluster& cluster,
                                                  const Machine& machine) {
  return std::make_unique<TrainedLogistic>(options, cluster, machine);
}

}  // namespace windlass
