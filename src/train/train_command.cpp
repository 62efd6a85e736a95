#include <fmt/format.h>

#include "base/fail.hpp"
#include "storage/storage.hpp"
#include "train/commands.hpp"
#include "train/loop.hpp"
#include "train/trainee.hpp"

namespace windlass {
namespace {

std::unique_ptr<Timeline> start_timeline(const Cluster& cluster, bool wanted) {
  cluster.everyone().agree(wanted ? 1 : 0, "--trace");
  return wanted ? std::make_unique<Timeline>(cluster) : nullptr;
}

/// One rank's part in a training. Every check of the input comes before the run's folder is made.
class TrainingJob {
 public:
  TrainingJob(const TrainOptions& options, Cluster& cluster, const Stopwatch& since_start)
      : options_(options),
        cluster_(cluster),
        since_start_(since_start),
        machine_(set_up_machine(cluster, options.machine, options.servers)),
        timeline_(start_timeline(cluster, options.trace)),
        time_sheet_(timeline_.get()) {}

  TrainingOutcome run(const TraineeMaker& make) {
    cluster_.together([&] { read_input(make); });
    cluster_.together([&] { exchange_ = &trainee_->connect(); });
    cluster_.together([&] {
      if (is_first_worker(cluster_)) open_folder();
    });
    RankWork work{.setup_seconds = since_start_.seconds()};
    if (timeline_) trace_from_here();
    const LoopResult result = is_worker() ? train(work) : LoopResult{};
    exchange_->finish();
    JobStatistics job = gather_statistics(cluster_, *exchange_, time_sheet_, work);
    if (timeline_) cluster_.patiently([&] { write_timeline(); });
    if (folder_) conclude(result, std::move(job));
    return {.loop = result, .folder = folder_ ? folder_->location() : ""};
  }

 private:
  bool is_worker() const { return cluster_.self().role == Role::worker; }

  void read_input(const TraineeMaker& make) {
    const int workers = cluster_.layout().count(Role::worker);
    // Servers check these too, so that all ranks report them as one error.
    choose_sync_rule(options_.sync, options_.servers, workers);
    if (const auto& slow = options_.slow_worker; slow && slow->index >= workers) {
      refuse("--slow-worker {}: the workers are numbered from 0 to {}", slow->index, workers - 1);
    }
    // Every worker looks, so that all of them report it as one error.
    if (is_worker() && !options_.out.empty()) RunFolder::require_unused(options_.out);
    trainee_ = make({options_, cluster_, machine_, time_sheet_});
  }

  void open_folder() {
    folder_ = options_.out.empty() ? RunFolder::create_numbered(trainee_->name(), cluster_.layout())
                                   : RunFolder::create(options_.out, cluster_.layout());
    introduce(machine_, cluster_);
    trainee_->introduce(progress());
    const RunSettings& run = trainee_->settings();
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
    const RunSettings& run = trainee_->settings();
    LoopResult result =
        run_training_loop(run, {cluster_, *exchange_, trainee_->learner(), progress(), time_sheet_, folder_ ? &*folder_ : nullptr,
                                slow && slow->index == cluster_.self().index ? slow->factor : 1});
    work.share = even_part(run.global_batch, cluster_.peers().size(), cluster_.peers().index()).size();
    work.batches = work.share > 0 ? result.batches : 0;
    work.epochs = run.epochs_after(work.batches);
    work.chunks_read = trainee_->chunks_read();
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
    const Summary summary{.run = trainee_->settings(),
                          .sync_batchnorm = trainee_->syncs_batch_norm(),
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
  std::unique_ptr<Trainee> trainee_;
  Exchange* exchange_ = nullptr;
  std::optional<RunFolder> folder_;    // on the first worker
};

}  // namespace

void run_training(const TrainOptions& options, Cluster& cluster, const Stopwatch& since_start, const TraineeMaker& make,
                  const std::function<void(const TrainingOutcome&)>& conclude) {
  TrainingJob job(options, cluster, since_start);
  const TrainingOutcome outcome = job.run(make);
  if (conclude) conclude(outcome);
}

int run_train(const TrainOptions& options) {
  const Stopwatch since_start;
  return run_ranks([&](Cluster& cluster) {
    run_training(options, cluster, since_start, make_net_trainee);
    return 0;
  });
}

}  // namespace windlass
