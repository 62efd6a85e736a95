#include "train/loop.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <thread>
#include <vector>

#include "base/not_finite.hpp"
#include "base/portable.hpp"
#include "cluster/failure.hpp"
#include "optim/schedule.hpp"
#include "train/lookout.hpp"
#include "train/model_keeper.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kWarmUpSteps = 5;
constexpr double kRedrawSeconds = 0.1;

// Between the workers' meetings. Where a rule exists to spare them from meeting, they do so less often.
constexpr double kSecondsApartIfExact = 0.2;
constexpr double kSecondsApartOtherwise = 2;

// A run that is told to stop waits so long at most for a round of local steps to end by itself.
constexpr double kSecondsForRound = 6;

double ratio(double amount, double seconds) { return seconds > 0 ? amount / seconds : 0; }

/// The mean of the latest values.
class MovingMean {
 public:
  explicit MovingMean(std::int64_t length) : values_(std::max<std::int64_t>(length, 1)) {}

  void add(double value) { values_[added_++ % values_.size()] = value; }

  double mean() const {
    return std::accumulate(values_.begin(), values_.end(), 0.0) / static_cast<double>(std::min(added_, values_.size()));
  }

 private:
  std::vector<double> values_;
  std::size_t added_ = 0;
};

class Spread {
 public:
  void add(double value) {
    const double offset = value - mean_;
    mean_ += offset / ++count_;
    squares_ += offset * (value - mean_);
  }

  double mean() const { return mean_; }
  double deviation() const { return std::sqrt(ratio(squares_, count_)); }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

class Loop : LoopParts {
 public:
  Loop(const RunSettings& settings, const LoopParts& parts)
      : LoopParts(parts),
        settings_(settings),
        first_step_(exchange.steps_done()),
        warm_up_steps_(std::min(kWarmUpSteps, (settings.steps - first_step_) / 2)),
        own_loss_(std::min(settings.averaged_steps, settings.steps)),
        next_record_(settings.next(settings.record_every, first_step_)) {
    if (!checkpointer) return;
    lookout_.emplace(cluster, *checkpointer, options, since_start,
                     settings.sync.exact() ? kSecondsApartIfExact : kSecondsApartOtherwise, done_);
  }

  LoopResult run() {
    LoopResult result{.ending = train(), .first_step = first_step_, .last_step = done_};
    result.batches = batches_;
    result.seconds = clock_.seconds();
    result.steady_steps_per_second = steady_steps_per_second();
    result.gradient_seconds = gradient_seconds_.mean();
    result.gradient_deviation = gradient_seconds_.deviation();
    result.training_loss = recorded_loss_;
    checkpoint(result.stopped_early() ? Then::stop : Then::finish);
    if (result.stopped_early()) return result;
    // Saving comes first, so that a fault in the validation data cannot cost the model.
    at_rest(Activity::saving, [&] { keeper_.save_final(done_); });
    result.validation = validate(Validation::complete).scores;
    return result;
  }

 private:
  // A checkpoint comes before the validation of its step, which a resumed run therefore does again.
  Ending train() {
    while (done_ < settings_.steps) {
      if (settings_.validates_after(done_) && validate(Validation::periodic).out_of_patience) {
        progress.say(fmt::format("step {}: no better in {} validations (--patience)", done_, *options.patience));
        return Ending::out_of_patience;
      }
      const Call call = step_to_next_rest();
      if (done_ == settings_.steps) break;
      if (call == Call::stop_for_signal) return Ending::signal;
      if (call == Call::stop_for_time) return Ending::out_of_time;
      if (call == Call::save || is_snapshot() || settings_.due(settings_.checkpoint_every, done_))
        checkpoint(Then::go_on);
    }
    return Ending::done;
  }

  Call step_to_next_rest() {
    stop_ =
        std::min({settings_.next(settings_.snapshot_every, done_), settings_.next(settings_.checkpoint_every, done_),
                  settings_.next(settings_.validate_every, done_)});
    const Call on_the_way = settings_.sync.lockstep() ? step_in_lockstep() : step_at_own_pace();
    return lookout_ ? std::max(on_the_way, meet()) : Call::none;
  }

  // A checkpoint waits for the next push, so that it leaves the run's result as it is.
  Call step_in_lockstep() {
    const std::int64_t start = done_;
    const std::int64_t round = settings_.sync.steps_per_push();
    Call call = Call::none;
    exchange.rest_at(stop_);
    while (done_ < stop_) {
      const bool meets = lookout_ && done_ >= lookout_->next_meeting();
      if (meets) call = std::max(call, meet());
      if (meets && call != Call::none) {
        const std::int64_t to_push = round - (done_ - start) % round;
        const bool cut_short = call != Call::save && to_push > lookout_->steps_in(kSecondsForRound);
        stop_ = std::min(stop_, done_ + (cut_short ? 1 : to_push));
        exchange.rest_at(stop_);
      }
      step();
    }
    return call;
  }

  Call step_at_own_pace() {
    const bool may_rest_early = lookout_ && exchange.can_rest_early();
    if (lookout_ && !may_rest_early) {
      stop_ = std::min(stop_, done_ + round_up(lookout_->next_meeting() - done_, settings_.sync.steps_per_push()));
    }
    exchange.rest_at(stop_);
    do {
      if (may_rest_early && lookout_->own_call() != Call::none) exchange.rest_early();
      step();
    } while (done_ < stop_ && !(may_rest_early && exchange.is_resting()));
    return Call::none;
  }

  Call meet() {
    Call call = Call::none;
    time_sheet.time(Activity::waiting, [&] { call = lookout_->meet(done_); });
    return call;
  }

  /// A GPU runs some steps behind the loop, except where something is recorded, saved or timed.
  bool must_catch_up(std::int64_t step) const {
    return step <= first_step_ + warm_up_steps_ || step == stop_ || step >= next_record_;
  }

  void step() {
    const Stopwatch watch;
    const double computed = time_sheet.seconds(Activity::gradients);
    time_sheet.time(Activity::gradients, [&] {
      if (slowdown > 1) dawdle();
      learner.compute_gradients();
      for (const double loss : learner.take_losses(must_catch_up(done_ + 1))) score(loss);
    });
    exchange.finish_step();
    done_ = exchange.steps_done();
    if (++batches_ <= warm_up_steps_) {
      warm_up_seconds_ += watch.seconds();
      done_in_warm_up_ = done_;
    } else {
      steady_seconds_ += watch.seconds();
      gradient_seconds_.add(time_sheet.seconds(Activity::gradients) - computed);
    }
    report();
  }

  /// Makes up for the steps so far. It comes between a pull and the next push, where a slow worker's time goes.
  void dawdle() {
    const double worked = time_sheet.seconds(Activity::gradients) - dawdled_seconds_;
    const Stopwatch watch;
    std::this_thread::sleep_for(std::chrono::duration<double>((slowdown - 1) * worked - dawdled_seconds_));
    dawdled_seconds_ += watch.seconds();
  }

  void score(double loss) {
    scored_ = settings_.sync.lockstep() ? scored_ + 1 : done_ + 1;
    own_loss_.add(loss);
    if (std::isfinite(loss)) return;
    std::string place;  // the search may fail, for want of memory above all, and must not hide the finding
    failure_of([&] { cluster.patiently([&] { place = learner.locate_fault(); }); });
    throw NotFinite(
        fmt::format("the loss is not finite at step {}{}{}", scored_, place.empty() ? "" : ", first ", place));
  }

  void report() {
    announce_checkpoint();
    if (done_ >= next_record_) {
      record();
    } else if (folder && since_redraw_.seconds() >= kRedrawSeconds) {
      progress.update(status(estimated_loss()), false);
      since_redraw_.lap();
    }
  }

  // Workers that go at their own pace pass a record at different moments, unless it falls on a stop.
  void record() {
    const bool on_the_dot = done_ == settings_.steps || settings_.due(settings_.record_every, done_);
    const bool all_here = settings_.sync.lockstep() || (done_ == stop_ && on_the_dot);
    next_record_ = settings_.next(settings_.record_every, done_);
    if (!all_here && !folder) return;
    recorded_loss_ = all_here ? global_loss() : estimated_loss();
    Status now = status(*recorded_loss_);
    const std::int64_t steps = done_ - std::max(std::exchange(done_at_record_, done_), done_in_warm_up_);
    const double seconds = steady_seconds_ - std::exchange(steady_seconds_at_record_, steady_seconds_);
    if (steps > 0) now.samples_per_second = ratio(static_cast<double>(steps * settings_.global_batch), seconds);
    progress.update(now, true);
    if (folder) folder->record(now, run_seconds());
  }

  double run_seconds() const { return earlier_seconds + clock_.seconds(); }

  double global_loss() {
    double loss = own_loss_.mean();
    time_sheet.time(Activity::waiting, [&] { cluster.peers().sum(std::span(&loss, 1), "the loss"); });
    return loss;
  }

  /// This worker's samples stand for the global batch, so that it waits for nobody.
  double estimated_loss() const {
    const Range share = even_part(settings_.global_batch, cluster.peers().size(), cluster.peers().index());
    return own_loss_.mean() * static_cast<double>(settings_.global_batch) / static_cast<double>(share.size());
  }

  double steady_steps_per_second() const {
    return done_ > done_in_warm_up_
               ? ratio(static_cast<double>(done_ - done_in_warm_up_), steady_seconds_)
               : ratio(static_cast<double>(done_ - first_step_), warm_up_seconds_ + steady_seconds_);
  }

  Status status(double loss) const {
    const std::int64_t done =
        std::max<std::int64_t>(done_, first_step_ + 1);  // a worker's first steps may not complete the job's
    return {.step = done_,
            .total_steps = settings_.steps,
            .epoch = settings_.epochs_after(done_),
            .loss = loss,
            .learning_rate = learning_rate(settings_.optimizer.schedule, done - 1),
            .samples_per_second = steady_steps_per_second() * static_cast<double>(settings_.global_batch),
            .seconds_left = clock_.seconds() * static_cast<double>(settings_.steps - done) /
                            static_cast<double>(done - first_step_)};
  }

  /// Long work at a stop, on the reconciled model.
  template <typename Work>
  void at_rest(Activity activity, const Work& work) {
    time_sheet.time(activity, [&] {
      cluster.patiently([&] {
        learner.reconcile();
        work();
      });
    });
  }

  struct Verdict {
    std::optional<Scores> scores;
    bool out_of_patience = false;
  };

  Verdict validate(Validation validation) {
    const Stopwatch watch;
    Verdict verdict;
    at_rest(Activity::validation, [&] { verdict.scores = learner.validate(validation); });
    if (const auto& scores = verdict.scores) {
      progress.say(fmt::format("step {}: validation on {} samples: {}", done_, scores->samples, to_string(*scores)));
      if (folder) folder->record(done_, *scores, run_seconds());
      at_rest(Activity::saving, [&] { verdict.out_of_patience = keeper_.consider(done_, *scores, validation); });
    }
    if (lookout_) lookout_->note_pause(watch.seconds());
    return verdict;
  }

  bool is_snapshot() const { return done_ > 0 && settings_.due(settings_.snapshot_every, done_); }

  void checkpoint(Then then) {
    if (!checkpointer) return;
    const Stopwatch watch;
    const RunPosition position{.step = done_,
                               .samples = (done_ + settings_.stream_shift) * settings_.global_batch,
                               .seconds = run_seconds(),
                               .global_batch = settings_.global_batch,
                               .asked_batch = settings_.asked_batch,
                               .micro_batch = settings_.largest_micro_batch,
                               .sync_batchnorm = sync_batchnorm,
                               .next_batches = {next_batch + batches_}};
    const bool snapshot = is_snapshot() || (then == Then::finish && settings_.snapshot_at_end);
    time_sheet.time(Activity::saving, [&] { checkpointer->take(position, then, snapshot); });
    lookout_->note_pause(watch.seconds());
    announce_checkpoint();
  }

  void announce_checkpoint() {
    if (!checkpointer) return;
    if (const auto news = checkpointer->take_news()) progress.say(*news);
  }

  const RunSettings& settings_;
  const ModelKeeper keeper_{settings_, *this};
  std::optional<Lookout> lookout_;
  std::int64_t first_step_;
  std::int64_t warm_up_steps_;
  std::int64_t done_ = first_step_;    // the job's steps
  std::int64_t batches_ = 0;           // this worker's, in this job
  std::int64_t stop_ = 0;              // the step after which the workers next come to rest
  std::int64_t scored_ = first_step_;  // the last step whose loss is known
  MovingMean own_loss_;
  std::int64_t next_record_;
  std::optional<double> recorded_loss_;

  Stopwatch clock_;
  Stopwatch since_redraw_;
  std::int64_t done_in_warm_up_ = first_step_;
  double warm_up_seconds_ = 0;
  double steady_seconds_ = 0;
  std::int64_t done_at_record_ = first_step_;
  double steady_seconds_at_record_ = 0;
  double dawdled_seconds_ = 0;
  Spread gradient_seconds_;
};

}  // namespace

LoopResult run_training_loop(const RunSettings& settings, const LoopParts& parts) {
  return Loop(settings, parts).run();
}

}  // namespace windlass
