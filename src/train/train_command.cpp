#include <fmt/format.h>

#include <filesystem>

#include "base/fail.hpp"
#include "storage/storage.hpp"
#include "train/commands.hpp"
#include "train/loop.hpp"
#include "train/machine.hpp"
#include "train/net_learner.hpp"
#include "train/stopwatch.hpp"

namespace windlass {
namespace {

std::unique_ptr<Timeline> start_timeline(const Cluster& cluster, bool wanted) {
  cluster.everyone().agree(wanted ? 1 : 0, "--trace");
  return wanted ? std::make_unique<Timeline>(cluster) : nullptr;
}

/// One rank's part in `windlass train`. Every check of the input comes before the run's folder is made.
class TrainingJob {
 public:
  TrainingJob(const TrainOptions& options, Cluster& cluster, const Stopwatch& since_start)
      : options_(options),
        cluster_(cluster),
        since_start_(since_start),
        machine_(set_up_machine(cluster, options.machine, options.servers)),
        timeline_(start_timeline(cluster, options.trace)),
        time_sheet_(timeline_.get()) {}

  void run() {
    cluster_.together([&] { read_input(); });
    cluster_.together([&] { connect(); });
    cluster_.together([&] {
      if (is_first_worker(cluster_)) open_folder();
    });
    RankWork work{.setup_seconds = since_start_.seconds()};
    if (timeline_) trace_from_here();
    const LoopResult result = learner_ ? train(work) : LoopResult{};
    exchange_->finish();
    JobStatistics job = gather_statistics(cluster_, *exchange_, time_sheet_, work);
    if (timeline_) cluster_.patiently([&] { write_timeline(); });
    if (folder_) conclude(result, std::move(job));
  }

 private:
  void read_input() {
    const int workers = cluster_.layout().count(Role::worker);
    // Servers check these too, so that all ranks report them as one error.
    choose_sync_rule(options_.sync, options_.servers, workers);
    if (const auto& slow = options_.slow_worker; slow && slow->index >= workers) {
      refuse("--slow-worker {}: the workers are numbered from 0 to {}", slow->index, workers - 1);
    }
    if (cluster_.self().role != Role::worker) return;
    solver_ = choose_solver(options_);
    // Every worker looks, so that all of them report it as one error.
    if (!options_.out.empty()) RunFolder::require_unused(options_.out);
    learner_.emplace(options_, solver_, cluster_, machine_.device, time_sheet_);
  }

  void connect() {
    const auto& files = options_.weights.empty() ? solver_.weights : options_.weights;
    const auto initialize = [&](std::span<float> weights) { learner_->initialize(weights, files, progress()); };
    if (ResidentExchange* resident = learner_ ? learner_->resident_exchange() : nullptr) {
      resident->start(initialize);
      exchange_ = resident;
    } else {
      host_exchange_ =
          learner_ ? make_exchange(cluster_, learner_->exchange_settings(), initialize, learner_->settings().sync)
                   : make_exchange(cluster_, {}, initialize);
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
                               run.optimizer.schedule.base_rate, to_string(run.sync), run.seed));
    if (const auto& slow = options_.slow_worker) {
      progress().say(fmt::format("worker {} is slowed {:g} times", slow->index, slow->factor));
    }
    progress().say("folder: " + folder_->location());
  }

  void trace_from_here() {
    timeline_->add("setup", timeline_->origin(), Timeline::Clock::now());
    exchange_->observe([this](const char* phase, auto start, auto end) { timeline_->add(phase, start, end); });
  }

  LoopResult train(RankWork& work) {
    const auto& slow = options_.slow_worker;
    const RunSettings& run = learner_->settings();
    LoopResult result =
        run_training_loop(run, {cluster_, *exchange_, *learner_, progress(), time_sheet_, folder_ ? &*folder_ : nullptr,
                                slow && slow->index == cluster_.self().index ? slow->factor : 1});
    work.share = learner_->share();
    work.batches = work.share > 0 ? result.batches : 0;
    work.epochs = run.epochs_after(work.batches);
    work.chunks_read = learner_->chunks_read();
    return result;
  }

  void write_timeline() const {
    if (!folder_) {
      timeline_->collect(nullptr);
      return;
    }
    storage::Draft draft(folder_->trace_location());
    const bool full = timeline_->collect([&](std::string_view text) { storage::append(draft.path().string(), text); });
    draft.publish();
    progress().say("timeline: " + folder_->trace_location() + (full ? " (full, so it lacks the end of the run)" : ""));
  }

  void conclude(const LoopResult& result, JobStatistics job) const {
    const Summary summary{.run = learner_->settings(),
                          .sync_batchnorm = learner_->syncs_batch_norm(),
                          .device = machine_.device.backend->description(),
                          .threads = machine_.threads,
                          .loop = result,
                          .job = std::move(job),
                          .total_seconds = since_start_.seconds()};
    folder_->finish(summary);
    progress().say(closing_table(summary.job));
    progress().say(fmt::format("done: {} steps in {}, {:.0f} samples/s; results are in {}", summary.run.steps,
                               format_duration(summary.total_seconds), summary.samples_per_second(),
                               folder_->location()));
  }

  Progress& progress() const { return *machine_.progress; }

  const TrainOptions& options_;
  Cluster& cluster_;
  const Stopwatch& since_start_;
  Machine machine_;
  std::unique_ptr<Timeline> timeline_;  // with --trace
  TimeSheet time_sheet_;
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
