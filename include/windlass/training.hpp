#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "windlass/choices.hpp"
#include "windlass/job.hpp"
#include "windlass/table.hpp"
#include "windlass/weight_update.hpp"

namespace windlass {

/// Rows of weights with 64-bit keys, which no rank holds whole. A step moves and updates only those that it looks up.
struct EmbeddingTable {
  std::string name;
  std::int64_t width = 1;
  double random_range = 0;  // a row starts uniform within plus or minus this
};

/// One row, and its gradient, for each key that was asked for. Equal keys of a table share both.
struct EmbeddingRows {
  std::vector<std::span<const float>> weights;
  std::vector<std::span<float>> gradients;
};

/// One worker's samples of a step. It is never empty, and all that it gives is valid until your function returns.
struct Minibatch {
  std::span<const std::int64_t> samples;  // their numbers, from 0
  std::span<const float> weights;
  std::span<float> gradient;  // of `weights`, and zero at first; empty in validation

  /// Fetches rows of the model's embedding table number `table`.
  std::function<EmbeddingRows(std::size_t table, std::span<const Key> keys)> look_up;
};

/// Values by name, such as "loss" and "accuracy".
using NamedValues = std::map<std::string, double>;

/// A model, and the size of its data. Any worker may be given any sample. Servers need only `update`.
struct UserModel {
  std::string name = "model";
  std::int64_t samples = 0;
  std::int64_t weights = 0;  // dense ones, which every step moves
  std::vector<EmbeddingTable> embeddings;

  /// Optional. Fills the dense weights, which are otherwise zero. It runs on one worker.
  std::function<void(std::span<float> weights)> initialize;

  /// Adds each sample's gradient to the batch's, and returns the sum of their losses. Windlass takes the means.
  std::function<double(const Minibatch&)> gradient;

  /// Optional, in place of TrainingOptions::optimizer. It runs where the weights are kept.
  std::function<void(const WeightUpdate&)> update;

  /// Optional. Returns sums over the batch's validation samples, always by the same names. The lowest mean "loss", or
  /// else the highest "accuracy", marks the best model.
  std::function<NamedValues(const Minibatch&)> validate;
  std::int64_t validation_samples = 0;
};

/// Each means what the option of that name means to `windlass train`, and an empty one has that option's default.
struct TrainingOptions {
  std::string out;
  std::optional<double> epochs;
  std::optional<std::int64_t> iters;
  std::int64_t batch = 64;  // of each worker
  std::optional<std::int64_t> global_batch;
  std::optional<std::uint64_t> seed;
  Sharding sharding = Sharding::shuffle;

  UpdateRule optimizer = UpdateRule::sgd;
  std::optional<double> lr;
  std::optional<float> momentum;
  std::optional<float> weight_decay;
  std::optional<float> clip_norm;  // of the dense weights' gradient

  static constexpr std::int64_t kEpoch = -1;  // for each `..._every`, which otherwise counts steps
  std::optional<SyncMode> sync;
  std::optional<int> staleness;
  int backup_workers = 0;
  std::optional<std::int64_t> push_every;
  bool average = false;

  std::int64_t val_every = kEpoch;
  std::optional<int> patience;
  std::optional<std::int64_t> checkpoint_every;
  std::optional<int> keep;
  std::optional<double> max_time;  // in seconds

  bool trace = false;
  bool quiet = false;  // print nothing but warnings and errors
};

/// A server's has only `folder` and `stopped`.
struct TrainingResult {
  std::string folder;
  bool stopped = false;  // early, by a signal or `max_time`; the same call with this folder continues the run
  std::int64_t steps = 0;
  std::vector<float> weights;
  std::vector<Table<float>> embeddings;
  NamedValues validation;  // the means over all validation samples, unless stopped
};

/// Collective over all ranks, servers too. Trains by the loop of `windlass train`, into a run's folder, and continues
/// the run that is already there. What your functions throw is meant to end the job: let it pass on to `run`.
TrainingResult train(Job& job, const UserModel& model, const TrainingOptions& options = {});

/// The dense weights in the `model` folder of a run. Table::load reads an embedding table from `model/NAME`.
std::vector<float> read_weights(const std::string& model_folder);

}  // namespace windlass
