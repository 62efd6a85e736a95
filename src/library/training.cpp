#include "windlass/training.hpp"

#include <omp.h>

#include <cmath>

#include "checkpoint/checkpoint.hpp"
#include "library/calls.hpp"
#include "library/exchange_with_tables.hpp"
#include "library/user_learner.hpp"
#include "optim/own_rule.hpp"

namespace windlass {
namespace {

template <typename Number>
void require_range(std::string_view name, std::optional<Number> value, double least, double below = HUGE_VAL) {
  if (value && !(static_cast<double>(*value) >= least && static_cast<double>(*value) < below)) {
    refuse("TrainingOptions::{} cannot be {}", name, *value);
  }
}

void check_options(const TrainingOptions& asked, const UserModel& model) {
  constexpr double kTiny = 1e-30;
  require_range("epochs", asked.epochs, 0);
  require_range("iters", asked.iters, 0);
  require_range("batch", std::optional(asked.batch), 1);
  require_range("global_batch", asked.global_batch, 1);
  require_range("lr", asked.lr, 0);
  require_range("momentum", asked.momentum, 0, 1);
  require_range("weight_decay", asked.weight_decay, 0);
  require_range("clip_norm", asked.clip_norm, kTiny);
  require_range("val_every", std::optional(asked.val_every), TrainingOptions::kEpoch);
  require_range("patience", asked.patience, 1);
  require_range("checkpoint_every", asked.checkpoint_every, TrainingOptions::kEpoch);
  require_range("keep", asked.keep, 0);
  require_range("max_time", asked.max_time, kTiny);
  if (asked.epochs && asked.iters) refuse("TrainingOptions: give epochs or iters, not both");
  if (model.update && (asked.optimizer != UpdateRule::sgd || asked.momentum)) {
    refuse("the model has its own update rule, so TrainingOptions::optimizer and momentum would have no effect");
  }
}

Interval interval_of(std::int64_t every) {
  return every == TrainingOptions::kEpoch ? Interval{.each_epoch = true} : Interval{.steps = every};
}

TrainOptions options_of(const TrainingOptions& asked, const Job& job, const UserModel& model) {
  TrainOptions options;
  options.out = asked.out;
  options.epochs = asked.epochs;
  options.iters = asked.iters;
  options.batch = asked.batch;
  options.global_batch = asked.global_batch;
  options.seed = asked.seed;
  options.sharding = asked.sharding;
  options.optimizer = asked.optimizer;
  options.lr = asked.lr;
  options.momentum = model.update ? 0 : asked.momentum;
  options.weight_decay = asked.weight_decay;
  options.clip_norm = asked.clip_norm;
  options.servers = job.servers();
  const bool push_every_epoch = asked.push_every == TrainingOptions::kEpoch;
  options.sync = {.mode = asked.sync,
                  .staleness = asked.staleness,
                  .backup_workers = asked.backup_workers,
                  .push_every = push_every_epoch ? std::nullopt : asked.push_every,
                  .push_every_epoch = push_every_epoch,
                  .average = asked.average};
  options.val_every = interval_of(asked.val_every);
  options.checkpoints.patience = asked.patience;
  if (asked.checkpoint_every) {
    options.checkpoints.every = interval_of(*asked.checkpoint_every);
    options.checkpoints.every_seconds = 0;
  }
  options.checkpoints.keep = asked.keep.value_or(options.checkpoints.keep);
  options.checkpoints.max_seconds = asked.max_time;
  options.trace = asked.trace;
  options.machine = {.device = Device::cpu, .timeout_seconds = job.cluster().timeout().count(), .quiet = asked.quiet};
  return options;
}

class UserTrainee final : public Trainee {
 public:
  UserTrainee(Job& job, const UserModel& model, const TrainingSite& site)
      : job_(job), model_(model), own_rule_{[this, &model](const WeightUpdate& update) {
          if (!update.table && dense_weights_ == 0) return;
          run_users([&] { model.update(update); },
                    [&] { return fmt::format("the update rule failed at step {}", update.step + 1); });
        }} {
    job.cluster().everyone().agree(model.update ? 1 : 0, "whether the model has an update rule");
    if (job.is_worker() && site.options.clip_norm && model.weights == 0) {
      refuse("TrainingOptions::clip_norm is for dense weights, and the model has none");
    }
    if (job.is_worker()) learner_.emplace(job, model, own_rule(), site);
  }

  Exchange& connect() override {
    ExchangeSettings settings{.optimizer = {.own_rule = own_rule()}};
    std::vector<std::uint64_t> tables;
    if (learner_) {
      // Even a model without dense weights takes its steps through the dense exchange.
      settings = {.weight_count = std::max<std::int64_t>(model_.weights, 1),
                  .optimizer = learner_->settings().optimizer};
      tables = learner_->embeddings().numbers();
    }
    const auto initialize = [&](std::span<float> weights) {
      if (!model_.initialize) return;
      run_users([&] { model_.initialize(weights.first(model_.weights)); },
                [] { return "the initialize function failed"; });
    };
    job_.cluster().everyone().broadcast(std::as_writable_bytes(std::span(&dense_weights_, 1)), job_.servers(),
                                        "the model's size");
    job_.cluster().everyone().broadcast_resizing(tables, job_.servers(), "the embedding tables");
    auto dense = make_exchange(job_.cluster(), settings, initialize, learner_ ? learner_->settings().sync : SyncRule{});
    exchange_ = with_tables(std::move(dense), job_.tables(), std::move(tables));
    if (learner_) learner_->connect(*exchange_);
    return *exchange_;
  }

  UserLearner& learner() override { return *learner_; }
  const RunSettings& settings() const override { return learner_->settings(); }
  std::string name() const override { return model_.name; }

  void introduce(Progress& progress) const override {
    std::string tables;
    for (const EmbeddingTable& table : model_.embeddings)
      tables += fmt::format(", {} ({} wide)", table.name, table.width);
    progress.say(fmt::format("model: {}, {} dense weights{}", model_.name, model_.weights, tables));
    progress.say(fmt::format("data: {} samples for training, {} for validation", model_.samples,
                             model_.validate ? std::to_string(model_.validation_samples) : "none"));
  }

 private:
  const OwnRule* own_rule() const { return model_.update ? &own_rule_ : nullptr; }

  Job& job_;
  const UserModel& model_;
  std::int64_t dense_weights_ = model_.weights;  // a server need not have been told
  OwnRule own_rule_;
  OwnRuleForRows for_rows_{own_rule()};
  std::optional<UserLearner> learner_;  // on workers
  std::unique_ptr<Exchange> exchange_;
};

void fill_in(TrainingResult& result, UserLearner& learner, const LoopResult& loop) {
  result.steps = loop.last_step;
  result.weights.assign(learner.weights().begin(), learner.weights().end());
  result.embeddings = learner.embeddings().take_weights();
  for (const Score& score : loop.validation.value_or(Scores{}).outputs) result.validation[score.name] = score.value();
}

/// A run sets OpenMP's thread count, which is the caller's.
struct ThreadCountKeeper {
  ThreadCountKeeper() = default;
  ~ThreadCountKeeper() { omp_set_num_threads(threads); }
  ThreadCountKeeper(const ThreadCountKeeper&) = delete;
  ThreadCountKeeper& operator=(const ThreadCountKeeper&) = delete;

  int threads = omp_get_max_threads();
};

}  // namespace

TrainingResult train(Job& job, const UserModel& model, const TrainingOptions& options) {
  const Stopwatch since_start;
  const ThreadCountKeeper keeper;
  Cluster& cluster = job.cluster();
  cluster.together([&] { check_options(options, model); });

  TrainingResult result;
  UserTrainee* trainee = nullptr;
  const auto make = [&](const TrainingSite& site) {
    auto made = std::make_unique<UserTrainee>(job, model, site);
    trainee = made.get();
    return made;
  };
  cluster.scoped([&] {
    run_training(options_of(options, job, model), cluster, since_start, make, [&](const TrainingOutcome& outcome) {
      result = {.folder = outcome.folder, .stopped = outcome.stopped};
      if (job.is_worker()) fill_in(result, trainee->learner(), outcome.loop);
    });
  });
  return result;
}

std::vector<float> read_weights(const std::string& model_folder) {
  const Checkpoint saved = Checkpoint::open(model_folder);
  std::vector<float> weights(saved.has(kWeightsName) ? saved.size(kWeightsName) : 0);
  if (!weights.empty()) saved.read(kWeightsName, 0, weights);
  return weights;
}

}  // namespace windlass
