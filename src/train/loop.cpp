#include "train/loop.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

#include "optim/schedule.hpp"
#include "train/stopwatch.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kWarmUpSteps = 5;
constexpr double kRedrawSeconds = 0.1;

[[noreturn]] void fail_diverged(std::string_view finding) {
  throw std::runtime_error(fmt::format("{}: lower the learning rate, or check the data for NaN and infinity", finding));
}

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

class Loop : LoopParts {
 public:
  Loop(const RunSettings& settings, const LoopParts& parts)
      : LoopParts(parts),
        settings_(settings),
        warm_up_steps_(std::min(kWarmUpSteps, settings.steps / 2)),
        own_loss_(std::min(settings.averaged_steps, settings.steps)),
        next_record_(settings.next(settings.record_every, 0)) {}

  LoopResult run() {
    if (settings_.validate_first && settings_.steps > 0) validate(Validation::periodic);
    while (done_ < settings_.steps) {
      stop_ =
          std::min(settings_.next(settings_.snapshot_every, done_), settings_.next(settings_.validate_every, done_));
      exchange.rest_at(stop_);
      while (done_ < stop_) step();
      if (settings_.due(settings_.snapshot_every, done_)) save(Saved::snapshot);
      if (done_ < settings_.steps && settings_.due(settings_.validate_every, done_)) validate(Validation::periodic);
    }
    const double loop_seconds = clock_.seconds();
    // Saving comes first, so that a fault in the validation data cannot cost the model.
    save(Saved::result);
    return {.batches = batches_,
            .seconds = loop_seconds,
            .steady_steps_per_second = steady_steps_per_second(),
            .training_loss = recorded_loss_,
            .validation = validate(Validation::complete)};
  }

 private:
  /// A GPU runs some steps behind the loop, except where something is recorded, saved or timed.
  bool must_catch_up(std::int64_t step) const {
    return step <= warm_up_steps_ || step == stop_ || step >= next_record_;
  }

  void step() {
    const Stopwatch watch;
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
    if (!std::isfinite(loss)) fail_diverged(fmt::format("the loss is not finite at step {}", scored_));
    own_loss_.add(loss);
  }

  void report() {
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
    const Status now = status(*recorded_loss_);
    progress.update(now, true);
    if (folder) folder->record(now, clock_.seconds());
  }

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
    return done_ > done_in_warm_up_ ? ratio(static_cast<double>(done_ - done_in_warm_up_), steady_seconds_)
                                    : ratio(static_cast<double>(done_), warm_up_seconds_ + steady_seconds_);
  }

  Status status(double loss) const {
    const std::int64_t done = std::max<std::int64_t>(done_, 1);  // a worker's first steps may not complete the job's
    return {.step = done_,
            .total_steps = settings_.steps,
            .epoch = settings_.epochs_after(done_),
            .loss = loss,
            .learning_rate = learning_rate(settings_.optimizer.schedule, done - 1),
            .samples_per_second = steady_steps_per_second() * static_cast<double>(settings_.global_batch),
            .seconds_left = clock_.seconds() * static_cast<double>(settings_.steps - done) / static_cast<double>(done)};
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

  std::optional<Scores> validate(Validation validation) {
    std::optional<Scores> scores;
    at_rest(Activity::validation, [&] { scores = learner.validate(validation); });
    if (scores) {
      progress.say(fmt::format("step {}: validation on {} samples: {}", done_, scores->samples, to_string(*scores)));
      if (folder) folder->record(done_, *scores, clock_.seconds());
    }
    return scores;
  }

  enum class Saved : std::uint8_t { snapshot, result };

  void save(Saved what) {
    at_rest(Activity::saving, [&] {
      if (!folder) return;
      const auto bytes = learner.serialize();
      if (!bytes) fail_diverged(fmt::format("the weights are not finite after step {}, and were not saved", done_));
      const std::string file = what == Saved::result ? folder->save_model(learner.file_name(), *bytes)
                                                     : folder->save_snapshot(done_, learner.file_name(), *bytes);
      progress.say(fmt::format("step {}: saved {}", done_, file));
    });
  }

  const RunSettings& settings_;
  std::int64_t warm_up_steps_;
  std::int64_t done_ = 0;     // the job's steps
  std::int64_t batches_ = 0;  // this worker's
  std::int64_t stop_ = 0;     // the step after which the workers next come to rest
  std::int64_t scored_ = 0;   // the last step whose loss is known
  MovingMean own_loss_;
  std::int64_t next_record_;
  std::optional<double> recorded_loss_;

  Stopwatch clock_;
  Stopwatch since_redraw_;
  std::int64_t done_in_warm_up_ = 0;
  double warm_up_seconds_ = 0;
  double steady_seconds_ = 0;
  double dawdled_seconds_ = 0;
};

}  // namespace

LoopResult run_training_loop(const RunSettings& settings, const LoopParts& parts) {
  return Loop(settings, parts).run();
}

}  // namespace windlass
