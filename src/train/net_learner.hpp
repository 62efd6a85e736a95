#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "checkpoint/step_profile.hpp"
#include "cluster/cluster.hpp"
#include "data/loader.hpp"
#include "sync/exchange.hpp"
#include "train/batch_norm_choice.hpp"
#include "train/caffe_snapshots.hpp"
#include "train/device_choice.hpp"
#include "train/factored_layers.hpp"
#include "train/held_out.hpp"
#include "train/learner.hpp"
#include "train/net_runner.hpp"
#include "train/progress.hpp"
#include "train/resident_exchange.hpp"
#include "train/run_settings.hpp"
#include "train/time_sheet.hpp"

namespace windlass {

/// A net from a file, with its data, on one worker.
class NetLearner : public Learner {
 public:
  /// Collective over the workers. Reads the net, opens its data and compiles it.
  NetLearner(const TrainOptions& options, const Solver& solver, Cluster& cluster, const DeviceChoice& device,
             TimeSheet& time_sheet);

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

  const std::vector<std::string>& classes() const { return classes_; }  // on the first worker
  std::int64_t share() const { return share_; }
  bool syncs_batch_norm() const { return batch_norm_.across_workers; }
  StepProfile step_profile() const;  // on a worker that has samples
  std::int64_t chunks_read() const { return training_.samples->chunks_read(); }

  void compute_gradients() override;
  std::span<const double> take_losses(bool all) override;
  void reconcile() override;
  std::optional<Scores> validate(Validation validation) override;
  std::optional<std::string> serialize() const override;
  std::string file_name() const override { return model_->file_name(); }
  std::string locate_fault() override;
  std::map<std::int64_t, std::string> layers_by_weight() const override;
  std::vector<Setting> definition() const override;
  void save(StateWriter& state) override;
  std::uint64_t validation_checksum() const override { return held_out_.checksum(); }
  void restore(const SavedState& state, std::int64_t next_batch) override;
  std::optional<std::string> serialize_saved(const SavedState& state) const override;
  void export_snapshot(const SavedState& state, const std::string& run) const override;
  ForeignState read_foreign_state(const std::string& location) const override { return snapshots_.read(location); }

 private:
  void compile(const TrainOptions& options, const DeviceChoice& device, const JobLayout& layout);
  Schedule schedule() const;
  void start_loading(std::int64_t next_batch);
  void count_labels(const Batch& batch, std::span<double> counts) const;
  void run_micro_batches(const Batch& batch);
  void sum_statistics(std::span<float> values) const;
  void average_running_statistics();

  const Group& workers_;
  TimeSheet& time_sheet_;
  std::unique_ptr<Model> model_;
  PhaseData training_;
  bool data_replaced_;
  HeldOut held_out_;
  RunSettings settings_;
  std::int64_t share_;  // of each global batch
  std::vector<Range> micro_batches_;
  NetRunner runner_;
  BatchNormChoice batch_norm_;
  std::vector<std::vector<float>> idle_sums_;  // what a worker without samples adds to BatchNorm's sums
  WireSettings wire_;
  bool may_factor_ = false;  // if there were other hosts
  Backend& backend_;
  std::optional<FactoredLayers> factored_;

  Exchange* exchange_ = nullptr;
  Pages buffers_;
  Arenas arenas_;
  std::optional<ResidentExchange> resident_;
  const Dataset* loaded_data_ = nullptr;  // the training data, or its labels alone if the rest is on the GPU
  std::optional<Loader> loader_;
  std::int64_t scored_batch_ = 0;  // the schedule's step whose loss is taken next, or was not finite
  ImageOptions images_;
  std::vector<std::string> classes_;
  CaffeSnapshots snapshots_;
  bool reconciled_ = true;

  // All keep their memory from step to step.
  std::vector<double> sums_;    // of each metric, over this worker's share of the latest step
  std::vector<double> counts_;  // of each metric over the global batch, for each step whose loss is not yet taken
  std::vector<double> losses_;
};

}  // namespace windlass
