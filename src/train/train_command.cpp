#include <fmt/format.h>

#include <filesystem>

#include "train/commands.hpp"
#include "train/loop.hpp"
#include "train/machine.hpp"
#include "train/net_learner.hpp"
#include "train/stopwatch.hpp"

namespace windlass {
namespace {

/// One rank's part in `windlass train`. Every check of the input comes before the run's folder is made.
class TrainingJob {
 public:
  TrainingJob(const TrainOptions& options, Cluster& cluster, const Stopwatch& since_start)
      : options_(options),
        cluster_(cluster),
        since_start_(since_start),
        machine_(set_up_machine(cluster, options.machine, options.servers)) {}

  void run() {
    cluster_.together([&] { read_input(); });
    cluster_.together([&] { connect(); });
    cluster_.together([&] {
      if (is_first_worker(cluster_)) open_folder();
    });
    if (learner_) {
      work();
    } else {
      exchange_->finish();
    }
  }

 private:
  void read_input() {
    sync_ = choose_sync_mode(options_.sync, options_.servers);
    if (cluster_.self().role != Role::worker) return;
    solver_ = choose_solver(options_);
    // Every worker looks, so that all of them report it as one error.
    if (!options_.out.empty()) RunFolder::require_unused(options_.out);
    learner_.emplace(options_, solver_, cluster_, machine_.device);
  }

  void connect() {
    const auto& files = options_.weights.empty() ? solver_.weights : options_.weights;
    const auto initialize = [&](std::span<float> weights) { learner_->initialize(weights, files, progress()); };
    if (ResidentExchange* resident = learner_ ? learner_->resident_exchange() : nullptr) {
      resident->start(initialize);
      exchange_ = resident;
    } else {
      host_exchange_ =
          make_exchange(cluster_, learner_ ? learner_->exchange_settings() : ExchangeSettings{}, initialize);
      exchange_ = host_exchange_.get();
    }
    if (learner_) learner_->connect(*exchange_);
  }

  void open_folder() {
    const std::string name = std::filesystem::path(solver_.model.train.path).stem();
    folder_ = options_.out.empty() ? RunFolder::create_numbered(name, cluster_.layout())
                                   : RunFolder::create(options_.out, cluster_.layout());
    introduce(machine_, cluster_);
    learner_->introduce(progress());
    const RunSettings& run = learner_->settings();
    progress().say(fmt::format("run: {} steps of {} samples ({:.3g} epochs), learning rate {:g}, {}, seed {}",
                               run.steps, run.global_batch, run.epochs_after(run.steps),
                               run.optimizer.schedule.base_rate, to_string(sync_), run.seed));
    progress().say("folder: " + folder_->location());
  }

  void work() {
    const double set_up_seconds = since_start_.seconds();
    Summary summary = run_training_loop(learner_->settings(),
                                        {cluster_, *exchange_, *learner_, progress(), folder_ ? &*folder_ : nullptr});
    auto chunks = static_cast<double>(learner_->chunks_read());
    cluster_.peers().sum(std::span(&chunks, 1), "the count of chunks");
    exchange_->finish();
    if (!folder_) return;

    summary.workers = cluster_.peers().size();
    summary.servers = options_.servers;
    summary.threads = machine_.threads;
    summary.sync = to_string(sync_);
    summary.device = machine_.device.backend->description();
    summary.chunks_read = static_cast<std::int64_t>(chunks);
    summary.seconds.merge(exchange_->seconds());
    summary.seconds["setup"] = set_up_seconds;
    summary.seconds["total"] = since_start_.seconds();
    folder_->finish(summary);
    progress().say(fmt::format("done: {} steps in {}, {:.0f} samples/s; results are in {}", summary.iterations,
                               format_duration(since_start_.seconds()), summary.samples_per_second,
                               folder_->location()));
  }

  Progress& progress() const { return *machine_.progress; }

  const TrainOptions& options_;
  Cluster& cluster_;
  const Stopwatch& since_start_;
  Machine machine_;
  SyncMode sync_ = SyncMode::allreduce;
  Solver solver_;
  std::unique_ptr<Exchange> host_exchange_;
  Exchange* exchange_ = nullptr;
  std::optional<NetLearner> learner_;  // on workers
  std::optional<RunFolder> folder_;    // on the first worker
};

}  // namespace

int run_train(const TrainOptions& options) {
  const Stopwatch since_start;
  return run_ranks([&](Cluster& cluster) {
    TrainingJob(options, cluster, since_start).run();
    return 0;
  });
}

}  // namespace windlass
