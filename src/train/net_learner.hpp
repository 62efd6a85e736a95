#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "cluster/cluster.hpp"
#include "data/loader.hpp"
#include "sync/exchange.hpp"
#include "train/device_choice.hpp"
#include "train/evaluator.hpp"
#include "train/learner.hpp"
#include "train/net_runner.hpp"
#include "train/progress.hpp"
#include "train/resident_exchange.hpp"
#include "train/run_settings.hpp"

namespace windlass {

/// A net from a file, with its data, on one worker.
class NetLearner : public Learner {
 public:
  /// Collective over the workers. Reads the net, opens its data and compiles it.
  NetLearner(const TrainOptions& options, const Solver& solver, Cluster& cluster, const DeviceChoice& device);

  const RunSettings& settings() const { return settings_; }
  ExchangeSettings exchange_settings() const;

  /// The exchange to start and connect if the weights stay on a GPU; otherwise null, and the caller makes one.
  ResidentExchange* resident_exchange() { return resident_ ? &*resident_ : nullptr; }

  /// Says what is trained, on what.
  void introduce(Progress& progress) const;

  /// On the first worker only. Runs the fillers, then loads `files`, and says which layers they leave out.
  void initialize(std::span<float> weights, const std::vector<std::string>& files, Progress& progress);

  /// Collective over the workers, between `initialize` and the first step. The exchange must outlive all other calls.
  void connect(Exchange& exchange);

  std::int64_t chunks_read() const { return training_.samples->chunks_read(); }

  void compute_gradients() override;
  std::vector<double> take_losses(bool all) override;
  double input_seconds() const override { return input_seconds_; }
  void reconcile() override;
  std::optional<Scores> validate(Validation validation) override;
  std::optional<std::string> serialize() const override;
  std::string file_name() const override { return model_->file_name(); }

 private:
  std::vector<double> count_labels(const Batch& batch) const;
  std::vector<double> run_micro_batches(const Batch& batch);
  void average_running_statistics();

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

  Exchange* exchange_ = nullptr;
  Pages buffers_;
  Arenas arenas_;
  std::optional<ResidentExchange> resident_;
  std::optional<Loader> loader_;
  bool reconciled_ = true;

  // Of each metric, for the steps whose losses are not yet taken.
  std::vector<std::vector<double>> sums_;   // over this worker's share
  std::deque<std::vector<double>> counts_;  // over the global batch
  double input_seconds_ = 0;
};

}  // namespace windlass
