#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "cluster/cluster.hpp"
#include "data/loader.hpp"
#include "sync/exchange.hpp"
#include "train/evaluator.hpp"
#include "train/learner.hpp"
#include "train/net_runner.hpp"
#include "train/progress.hpp"
#include "train/run_settings.hpp"

namespace windlass {

/// A net from a file, with its data, on one worker.
class NetLearner : public Learner {
 public:
  /// Collective over the workers. Reads the net, opens its data and compiles it.
  NetLearner(const TrainOptions& options, const Solver& solver, Cluster& cluster, Backend& backend);

  const RunSettings& settings() const { return settings_; }
  ExchangeSettings exchange_settings() const;

  /// Says what is trained, on what.
  void introduce(Progress& progress) const;

  /// On the first worker only. Runs the fillers, then loads `files`, and says which layers they leave out.
  void initialize(std::span<float> weights, const std::vector<std::string>& files, Progress& progress);

  /// Collective over the workers, between `initialize` and the first step. The exchange must outlive all other calls.
  void connect(Exchange& exchange);

  std::int64_t chunks_read() const { return training_.samples->chunks_read(); }

  double compute_gradients() override;
  double input_seconds() const override { return input_seconds_; }
  void reconcile() override;
  std::optional<Scores> validate(Validation validation) override;
  std::optional<std::string> serialize() const override;
  std::string file_name() const override { return model_->file_name(); }

 private:
  void count_labels(const Batch& batch);

  const Group& workers_;
  std::unique_ptr<Model> model_;
  PhaseData training_;
  PhaseData held_out_;  // no samples if the run does not validate
  RunSettings settings_;
  std::int64_t share_;  // of each global batch
  std::vector<Range> micro_batches_;
  NetRunner runner_;
  std::optional<Evaluator> evaluator_;
  std::int64_t periodic_samples_ = 0;
  Loader loader_;

  Exchange* exchange_ = nullptr;
  Pages buffers_;
  Arenas arenas_;
  bool reconciled_ = true;
  std::vector<double> sums_;    // of each metric, over this worker's share of the step
  std::vector<double> counts_;  // of each metric, over the global batch
  double input_seconds_ = 0;
};

}  // namespace windlass
