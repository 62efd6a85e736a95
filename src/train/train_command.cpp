#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "checkpoint/run_state.hpp"
#include "cluster/shared_failure.hpp"
#include "launch/spec.hpp"
#include "storage/storage.hpp"
#include "train/commands.hpp"
#include "train/divergence.hpp"
#include "train/logistic/logistic.hpp"
#include "train/loop.hpp"
#include "train/resumption.hpp"
#include "train/run_definition.hpp"
#include "train/stop_signals.hpp"
#include "train/trainee.hpp"

namespace windlass {
namespace {

std::unique_ptr<Timeline> start_timeline(const Cluster& cluster, bool wanted) {
  cluster.everyone().agree(wanted ? 1 : 0, "--trace");
  return wanted ? std::make_unique<Timeline>(cluster) : nullptr;
}

/// Nothing if the run ends first.
std::optional<double> seconds_to_first_checkpoint(const RunSettings& run, std::int64_t step, double interval) {
  if (std::min(run.next(run.snapshot_every, step), run.next(run.checkpoint_every, step)) < run.steps) return 0;
  return interval > 0 ? std::optional(interval) : std::nullopt;
}

/// One rank's part in a training. Every check of the input comes before the run's folder is made or changed.
class TrainingJob {
 public:
  TrainingJob(TrainOptions options, Cluster& cluster, const Stopwatch& since_start)
      : options_(std::move(options)),
        cluster_(cluster),
        since_start_(since_start),
        machine_(set_up_machine(cluster, options_.machine, options_.servers)),
        timeline_(start_timeline(cluster, options_.trace)),
        time_sheet_(timeline_.get()),
        signals_(cluster) {}

  TrainingOutcome run(const TraineeMaker& make) {
    if (keeps_checkpoints()) signals_.catch_signal(SIGUSR1);
    cluster_.together([&] { find_state(); });
    cluster_.together([&] { read_input(make); });
    cluster_.together([&] { check_state(); });
    cluster_.together([&] { exchange_ = &trainee_->connect(); });
    if (resumption_->state() != nullptr) cluster_.together([&] { restore(*resumption_->state()); });
    if (resumption_->is_complete()) return recall_finished_run();
    cluster_.together([&] { open_folder(); });

    RankWork work{.setup_seconds = since_start_.seconds()};
    if (timeline_) trace_from_here();
    TrainingOutcome outcome{.folder = location_};
    explain_divergence(cluster_, learner(), [&] {
      if (is_worker()) outcome.loop = train(work);
      outcome.stopped =
          is_worker() ? outcome.loop.stopped_early() : checkpointer_ && checkpointer_->serve() == Then::stop;
      exchange_->finish();
    });
    JobStatistics job = gather_statistics(cluster_, *exchange_, time_sheet_, work);
    cluster_.patiently([&] {
      if (timeline_) write_timeline();
      if (folder_) outcome.stopped ? say_stopped(outcome.loop) : conclude(outcome.loop, std::move(job));
    });
    cluster_.on_error(nullptr);
    return outcome;
  }

 private:
  bool is_worker() const { return cluster_.self().role == Role::worker; }
  bool keeps_checkpoints() const { return options_.checkpoints.keep > 0; }
  Learner* learner() const { return is_worker() ? &trainee_->learner() : nullptr; }

  void find_state() {
    const CheckpointOptions& asked = options_.checkpoints;
    if (!keeps_checkpoints() && (asked.max_seconds || asked.every.steps > 0 || asked.every.each_epoch)) {
      refuse("{} needs checkpoints, which --keep 0 turns off", asked.max_seconds ? "--max-time" : "--checkpoint-every");
    }
    cluster_.everyone().agree(keeps_checkpoints() ? 1 : 0, "--keep");
    cluster_.everyone().agree(RandomKey{}.fork(asked.snapshot).fork(asked.patience.value_or(0)).bits,
                              "--snapshot or --patience");
    options_.resumed = resumption_.emplace(cluster_, options_).position();
  }

  void read_input(const TraineeMaker& make) {
    const int workers = cluster_.layout().count(Role::worker);
    // Servers check these too, so that all ranks report them as one error.
    choose_sync_rule(options_.sync, options_.servers, workers);
    if (const auto& slow = options_.slow_worker; slow && slow->index >= workers) {
      refuse("--slow-worker {}: the workers are numbered from 0 to {}", slow->index, workers - 1);
    }
    trainee_ = make({options_, cluster_, machine_, time_sheet_});
  }

  void check_state() {
    fail_together(cluster_.everyone(), [&] {
      if (!is_first_worker(cluster_)) return;
      const Interval validations = trainee_->settings().validate_every;
      if (options_.checkpoints.patience && validations.steps == 0 && !validations.each_epoch) {
        refuse("--patience needs validations during the run: give --val, and no --val-every 0");
      }
      if (!keeps_checkpoints() && !options_.resumed) return;
      definition_ = definition_of(trainee_->settings());
      std::ranges::move(learner()->definition(), std::back_inserter(definition_));
    });
    resumption_->check(learner(), is_worker() ? &trainee_->settings() : nullptr, definition_);
  }

  void restore(const SavedState& state) {
    exchange_->restore(state);
    if (is_worker()) learner()->restore(state, resumption_->next_batch(trainee_->settings()));
  }

  /// Writes nothing, and leaves a library's caller with the model and its scores, as the job that finished it did.
  TrainingOutcome recall_finished_run() {
    TrainingOutcome outcome{.loop = {.first_step = exchange_->steps_done(), .last_step = exchange_->steps_done()},
                            .folder = options_.out};
    cluster_.patiently([&] {
      if (!is_worker()) return;
      learner()->reconcile();
      outcome.loop.validation = learner()->validate(Validation::complete);
    });
    exchange_->finish();
    const auto& scores = outcome.loop.validation;
    if (!is_worker()) return outcome;
    const bool ended_early = outcome.loop.last_step < trainee_->settings().steps;
    progress().say(fmt::format("{} is already finished, after {} steps{}; a larger {} extends it",
                               storage::public_name(options_.out), outcome.loop.last_step,
                               scores ? " (" + to_string(*scores) + ")" : "",
                               ended_early ? "--patience" : "--iters or --epochs"));
    say_unread_weights();
    return outcome;
  }

  void open_folder() {
    const Group& everyone = cluster_.everyone();
    fail_together(everyone, [&] {
      if (is_first_worker(cluster_)) begin_folder();
    });
    everyone.broadcast_resizing(location_, cluster_.layout().count(Role::server), "the run's folder");
    cluster_.on_error([location = location_, rank = cluster_.self().rank](const std::string& message) {
      leave_failure(location, {rank, message});
    });
    if (keeps_checkpoints()) start_checkpoints();
    if (folder_) introduce_run();
  }

  void begin_folder() {
    const RunSettings& run = trainee_->settings();
    const std::int64_t step = exchange_->steps_done();
    folder_ = resumption_->take_folder(trainee_->name());
    location_ = folder_->location();
    folder_->begin(cluster_.layout(), {.checkpoint = resumption_->own_step(),
                                       .trains = step < run.steps,
                                       .validates_again = step == run.steps || run.validates_after(step)});
    storage::write_file(storage::join(location_, "fabric.json"),
                        launch::survey_json(cluster_.layout(), machine_.survey), storage::IfExists::replace);
    if (const auto classes = trainee_->classes(); !classes.empty()) {
      storage::write_file(storage::join(location_, kClassesName), fmt::format("{}\n", fmt::join(classes, "\n")),
                          storage::IfExists::replace);
    }
    write_run_inputs(location_, {options_.solver, options_.net, options_.data, options_.val,
                                 image_flags(options_.images), options_.objective.losses, options_.objective.metrics});
  }

  void start_checkpoints() {
    // Until now there was nothing to save, and these end the process at once.
    signals_.catch_signal(SIGTERM);
    signals_.catch_signal(SIGINT);
    fail_together(cluster_.everyone(), [&] {
      if (cluster_.host().index() == 0 && !folder_) RunFolder::require_visible(location_, cluster_.self());
    });
    checkpointer_.emplace(Checkpointer::Setup{
        .cluster = cluster_,
        .exchange = *exchange_,
        .learner = learner(),
        .location = location_,
        .keep = options_.checkpoints.keep,
        .saved_step = resumption_->own_step(),
        .folder = folder_.get(),
        .definition = std::move(definition_),
        .first_after_seconds = folder_ ? seconds_to_first_checkpoint(trainee_->settings(), exchange_->steps_done(),
                                                                     options_.checkpoints.every_seconds)
                                       : std::nullopt});
  }

  void introduce_run() const {
    introduce(machine_, cluster_);
    trainee_->introduce(progress());
    const RunSettings& run = trainee_->settings();
    progress().say(fmt::format("run: {} steps of {} samples ({:.3g} epochs), learning rate {:g}, {}, seed {}",
                               run.steps, run.global_batch, run.epochs_after(run.steps),
                               run.optimizer.schedule.base_rate, to_string(run.sync), run.seed));
    if (const auto& slow = options_.slow_worker) {
      progress().say(fmt::format("worker {} is slowed {:g} times", slow->index, slow->factor));
    }
    progress().say("folder: " + storage::public_name(location_));
    if (resumption_->state() != nullptr) progress().say(resumption_->description(run));
    say_unread_weights();
  }

  void say_unread_weights() const {
    if (options_.resumed && !options_.weights.empty())
      progress().say(
          "--weights is not read: the checkpoint has the weights. To start from others, choose another --out");
  }

  void trace_from_here() {
    timeline_->add("setup", timeline_->origin(), Timeline::Clock::now());
    exchange_->observe([this](const char* phase, auto start, auto end) { timeline_->add(phase, start, end); });
  }

  LoopResult train(RankWork& work) {
    const auto& slow = options_.slow_worker;
    const RunSettings& run = trainee_->settings();
    LoopResult result =
        run_training_loop(run, {.cluster = cluster_,
                                .exchange = *exchange_,
                                .learner = *learner(),
                                .progress = progress(),
                                .time_sheet = time_sheet_,
                                .options = options_.checkpoints,
                                .since_start = since_start_,
                                .folder = folder_.get(),
                                .checkpointer = checkpointer_ ? &*checkpointer_ : nullptr,
                                .slowdown = slow && slow->index == cluster_.self().index ? slow->factor : 1,
                                .next_batch = resumption_->next_batch(run),
                                .earlier_seconds = resumption_->own_step() ? options_.resumed->seconds : 0,
                                .sync_batchnorm = trainee_->syncs_batch_norm()});
    work.share = even_part(run.global_batch, cluster_.peers().size(), cluster_.peers().index()).size();
    work.batches = work.share > 0 ? result.batches : 0;
    work.epochs = run.epochs_after(work.batches) - run.epochs_after(0);
    work.chunks_read = trainee_->chunks_read();
    return result;
  }

  void write_timeline() const {
    if (!folder_) {
      timeline_->collect(nullptr);
      return;
    }
    storage::Draft draft(folder_->trace_location(), storage::IfExists::replace);
    const bool full = timeline_->collect([&](std::string_view text) { storage::append(draft.path().string(), text); });
    draft.publish();
    progress().say("timeline: " + folder_->trace_location() + (full ? " (full, so it lacks the end of the run)" : ""));
  }

  void say_stopped(const LoopResult& result) const {
    progress().say(fmt::format("stopped at step {} of {}, {}; to continue, run the same command{}", result.last_step,
                               trainee_->settings().steps,
                               result.ending == Ending::signal ? "on a signal" : "before --max-time",
                               options_.out.empty() ? " with --out " + location_ : " again"));
  }

  void conclude(const LoopResult& result, JobStatistics job) const {
    const Summary summary{.run = trainee_->settings(),
                          .patience = options_.checkpoints.patience.value_or(0),
                          .sync_batchnorm = trainee_->syncs_batch_norm(),
                          .device = machine_.device.backend->description(),
                          .threads = machine_.threads,
                          .step = trainee_->step_profile(),
                          .loop = result,
                          .job = std::move(job),
                          .total_seconds = since_start_.seconds()};
    folder_->finish(summary);
    progress().say(closing_table(summary.job));
    progress().say(fmt::format("done: {} steps in {}, {:.0f} samples/s; results are in {}", result.last_step,
                               format_duration(summary.total_seconds), summary.samples_per_second(),
                               folder_->location()));
  }

  Progress& progress() const { return *machine_.progress; }

  TrainOptions options_;
  Cluster& cluster_;
  const Stopwatch& since_start_;
  Machine machine_;
  std::unique_ptr<Timeline> timeline_;  // with --trace
  TimeSheet time_sheet_;
  StopSignals signals_;
  std::optional<Resumption> resumption_;
  std::unique_ptr<Trainee> trainee_;
  Exchange* exchange_ = nullptr;
  std::string location_;
  std::vector<Setting> definition_;    // on the first worker
  std::unique_ptr<RunFolder> folder_;  // likewise
  std::optional<Checkpointer> checkpointer_;
};

std::unique_ptr<Trainee> make_chosen_trainee(const TrainingSite& site) {
  if (site.options.net == kLogisticNet) return make_logistic_trainee(site);
  refuse_logistic_options(site.options);
  return make_net_trainee(site);
}

}  // namespace

void run_training(const TrainOptions& options, Cluster& cluster, const Stopwatch& since_start, const TraineeMaker& make,
                  const std::function<void(const TrainingOutcome&)>& conclude) {
  TrainingJob job(options, cluster, since_start);
  const TrainingOutcome outcome = job.run(make);
  if (conclude) conclude(outcome);
}

int run_train(const TrainOptions& options) {
  const Stopwatch since_start;
  if (options.checkpoints.keep > 0) hold_early_stop_signal();
  return run_ranks([&](Cluster& cluster) {
    int status = 0;
    run_training(options, cluster, since_start, make_chosen_trainee,
                 [&](const TrainingOutcome& outcome) { status = outcome.stopped ? kStoppedStatus : 0; });
    return status;
  });
}

}  // namespace windlass
