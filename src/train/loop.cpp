#include "train/loop.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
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
        own_loss_(std::min(settings.averaged_steps, settings.steps)) {}

  Summary run() {
    if (settings_.validate_first && settings_.steps > 0) validate(Validation::periodic);
    while (done_ < settings_.steps) {
      step();
      if (settings_.due(settings_.snapshot_every, done_)) save(Saved::snapshot);
      if (done_ < settings_.steps && settings_.due(settings_.validate_every, done_)) validate(Validation::periodic);
    }
    const double loop_seconds = clock_.seconds();
    // Saving comes first, so that a fault in the validation data cannot cost the model.
    save(Saved::result);
    auto validation = validate(Validation::complete);
    return {.iterations = done_,
            .global_batch = settings_.global_batch,
            .epochs = settings_.epochs_after(done_),
            .seed = settings_.seed,
            .samples_per_second = ratio(static_cast<double>(done_ * settings_.global_batch), loop_seconds),
            .steady_samples_per_second = steady_rate(),
            .training_loss = recorded_loss_,
            .validation = std::move(validation),
            .seconds = {{"training", loop_seconds},
                        {"input", learner.input_seconds()},
                        {"gradients", gradient_seconds_ - learner.input_seconds()},
                        {"validation", validation_seconds_},
                        {"saving", saving_seconds_}}};
  }

 private:
  /// A GPU runs some steps behind the loop, except where something is recorded, saved or timed.
  bool must_catch_up(std::int64_t step) const {
    return step <= warm_up_steps_ || step == settings_.steps || settings_.due(settings_.record_every, step) ||
           settings_.due(settings_.snapshot_every, step) || settings_.due(settings_.validate_every, step);
  }

  void step() {
    const Stopwatch watch;
    learner.compute_gradients();
    for (const double loss : learner.take_losses(must_catch_up(done_ + 1))) {
      ++scored_;
      if (!std::isfinite(loss)) fail_diverged(fmt::format("the loss is not finite at step {}", scored_));
      own_loss_.add(loss);
    }
    gradient_seconds_ += watch.seconds();
    exchange.finish_step();
    ++done_;
    (done_ <= warm_up_steps_ ? warm_up_seconds_ : steady_seconds_) += watch.seconds();
    report();
  }

  void report() {
    const Group& workers = cluster.peers();
    if (done_ == settings_.steps || settings_.due(settings_.record_every, done_)) {
      double loss = own_loss_.mean();
      workers.sum(std::span(&loss, 1), "the loss");
      recorded_loss_ = loss;
      const Status now = status(loss);
      progress.update(now, true);
      if (folder) folder->record(now, clock_.seconds());
    } else if (folder && since_redraw_.seconds() >= kRedrawSeconds) {
      // Between records, this worker's samples stand for the global batch, so that no worker waits for the bar.
      const auto share = static_cast<double>(even_part(settings_.global_batch, workers.size(), workers.index()).size());
      progress.update(status(own_loss_.mean() * static_cast<double>(settings_.global_batch) / share), false);
      since_redraw_.lap();
    }
  }

  double steady_rate() const {
    const bool warm = done_ > warm_up_steps_;
    return ratio(static_cast<double>((warm ? done_ - warm_up_steps_ : done_) * settings_.global_batch),
                 warm ? steady_seconds_ : warm_up_seconds_);
  }

  Status status(double loss) const {
    return {
        .step = done_,
        .total_steps = settings_.steps,
        .epoch = settings_.epochs_after(done_),
        .loss = loss,
        .learning_rate = learning_rate(settings_.optimizer.schedule, done_ - 1),
        .samples_per_second = steady_rate(),
        .seconds_left = clock_.seconds() * static_cast<double>(settings_.steps - done_) / static_cast<double>(done_)};
  }

  std::optional<Scores> validate(Validation validation) {
    const Stopwatch watch;
    std::optional<Scores> scores;
    cluster.patiently([&] {
      learner.reconcile();
      scores = learner.validate(validation);
    });
    if (scores) {
      progress.say(fmt::format("step {}: validation on {} samples: {}", done_, scores->samples, to_string(*scores)));
      if (folder) folder->record(done_, *scores, clock_.seconds());
    }
    validation_seconds_ += watch.seconds();
    return scores;
  }

  enum class Saved : std::uint8_t { snapshot, result };

  void save(Saved what) {
    const Stopwatch watch;
    cluster.patiently([&] {
      learner.reconcile();
      if (!folder) return;
      const auto bytes = learner.serialize();
      if (!bytes) fail_diverged(fmt::format("the weights are not finite after step {}, and were not saved", done_));
      const std::string file = what == Saved::result ? folder->save_model(learner.file_name(), *bytes)
                                                     : folder->save_snapshot(done_, learner.file_name(), *bytes);
      progress.say(fmt::format("step {}: saved {}", done_, file));
    });
    saving_seconds_ += watch.seconds();
  }

  const RunSettings& settings_;
  std::int64_t warm_up_steps_;
  std::int64_t done_ = 0;
  std::int64_t scored_ = 0;  // steps whose loss is known
  MovingMean own_loss_;
  std::optional<double> recorded_loss_;

  Stopwatch clock_;
  Stopwatch since_redraw_;
  double warm_up_seconds_ = 0;
  double steady_seconds_ = 0;
  double gradient_seconds_ = 0;
  double validation_seconds_ = 0;
  double saving_seconds_ = 0;
};

}  // namespace

Summary run_training_loop(const RunSettings& settings, const LoopParts& parts) { return Loop(settings, parts).run(); }

}  // namespace windlass
