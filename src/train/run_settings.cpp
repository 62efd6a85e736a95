#include "train/run_settings.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/portable.hpp"
#include "base/random.hpp"
#include "data/schedule.hpp"
#include "formats/onnx/onnx_model.hpp"

namespace windlass {
namespace {

constexpr double kDefaultEpochs = 10;
constexpr double kMaxGlobalBatch = 1 << 24;
constexpr double kMaxSamples = 0x1p60;

bool has_solver(const NetOptions& options) { return !options.solver.empty(); }

bool has_momentum(UpdateRule rule) { return rule != UpdateRule::adagrad && rule != UpdateRule::rmsprop; }

OptimizerSettings usual_settings(UpdateRule rule) {
  OptimizerSettings settings{.rule = rule, .momentum = has_momentum(rule) ? 0.9F : 0};
  if (rule == UpdateRule::adam || rule == UpdateRule::rmsprop) settings.schedule.base_rate = 1e-3;
  if (rule == UpdateRule::adadelta) {
    settings.schedule.base_rate = 1;
    settings.momentum = 0.95F;
    settings.delta = 1e-6F;
  }
  return settings;
}

// Products are taken in double, which is exact up to the limits and cannot overflow beyond them.
double asked_batch(const TrainOptions& options, const Solver& solver, const RunSizes& sizes) {
  return static_cast<double>(options.batch.value_or(sizes.net_batch)) * static_cast<double>(solver.iter_size);
}

/// 0 where a global batch alone was asked for, now or earlier: then any --batch is a change.
double batch_to_compare(const TrainOptions& options, const Solver& solver, const RunSizes& sizes) {
  const bool only_global = options.global_batch || (options.resumed && options.resumed->asked_batch == 0);
  return only_global && !options.batch ? 0 : asked_batch(options, solver, sizes);
}

std::int64_t choose_global_batch(const TrainOptions& options, const Solver& solver, const RunSizes& sizes) {
  double total = asked_batch(options, solver, sizes) * sizes.workers;
  if (options.resumed &&
      static_cast<double>(options.resumed->asked_batch) == batch_to_compare(options, solver, sizes)) {
    total = static_cast<double>(options.resumed->global_batch);
  }
  if (options.global_batch) total = static_cast<double>(*options.global_batch);
  if (total > kMaxGlobalBatch) {
    refuse("a global batch of {:.0f} samples is more than the limit of {:.0f}", total, kMaxGlobalBatch);
  }
  return static_cast<std::int64_t>(total);
}

// Fewer workers than before compute no more at once than those did, unless BatchNorm covered the whole batch.
void choose_micro_batch(const TrainOptions& options, const Solver& solver, int workers, RunSettings& run) {
  const auto& resumed = options.resumed;
  const bool inherits = !options.micro_batch && resumed && resumed->global_batch == run.global_batch &&
                        options.sync_batchnorm != Switch::on &&
                        (!resumed->sync_batchnorm || options.sync_batchnorm == Switch::off);
  run.micro_batch = inherits ? std::optional(resumed->micro_batch) : options.micro_batch;
  const auto parts =
      cut_into_micro_batches(ceil_div<std::int64_t>(run.global_batch, workers), solver.iter_size, run.micro_batch);
  run.largest_micro_batch = inherits ? resumed->micro_batch : parts.front().size();
}

std::int64_t choose_steps(const TrainOptions& options, const Solver& solver, const RunSettings& run) {
  const auto batch = static_cast<double>(run.global_batch);
  auto steps = static_cast<double>(options.iters.value_or(solver.max_iter));
  if (options.epochs || (!options.iters && !has_solver(options))) {
    steps = std::ceil(std::round(options.epochs.value_or(kDefaultEpochs) * static_cast<double>(run.epoch_samples)) /
                      batch) -
            static_cast<double>(run.stream_shift);
  } else if (!options.iters && solver.max_iter == 0) {
    refuse("{}: max_iter is missing or 0: set it, or give --iters or --epochs", options.solver);
  }
  if (steps * batch > kMaxSamples) {
    refuse("{:.3g} steps of {} samples are more than the limit of {:.3g} samples", steps, batch, kMaxSamples);
  }
  return static_cast<std::int64_t>(steps);
}

SyncRule choose_rule(const TrainOptions& options, const RunSettings& run, int workers) {
  SyncRule rule = choose_sync_rule(options.sync, options.servers, workers);
  rule.global_batch = run.global_batch;
  rule.epoch_steps = ceil_div(run.epoch_samples, run.global_batch);
  return rule;
}

}  // namespace

double RunSettings::epochs_after(std::int64_t steps_done) const {
  return static_cast<double>((steps_done + stream_shift) * global_batch) / static_cast<double>(epoch_samples);
}

bool RunSettings::due(Interval interval, std::int64_t steps_done) const {
  if (interval.each_epoch) return (steps_done + stream_shift) * global_batch % epoch_samples < global_batch;
  return interval.steps > 0 && steps_done % interval.steps == 0;
}

std::int64_t RunSettings::next(Interval interval, std::int64_t steps_done) const {
  if (interval.each_epoch) {
    const std::int64_t epochs = (steps_done + stream_shift) * global_batch / epoch_samples + 1;
    return std::min(steps, ceil_div(epochs * epoch_samples, global_batch) - stream_shift);
  }
  return interval.steps > 0 ? std::min(steps, (steps_done / interval.steps + 1) * interval.steps) : steps;
}

std::uint64_t RunSettings::fingerprint() const {
  RandomKey key = RandomKey{seed}.fork(steps).fork(global_batch).fork(epoch_samples).fork(averaged_steps);
  key = key.fork(static_cast<std::uint64_t>(sharding)).fork(validate_first ? 1 : 0).fork(to_string(sync));
  for (const Interval interval : {record_every, validate_every, snapshot_every, checkpoint_every}) {
    key = key.fork(interval.each_epoch ? -1 : interval.steps);
  }
  return key.bits;
}

Solver choose_solver(const NetOptions& options) {
  if (!has_solver(options) && options.net.empty()) refuse("give --solver or --net");
  Solver solver = has_solver(options) ? read_solver(options.solver) : Solver{};
  if (!options.net.empty()) solver.model.use_net(options.net);
  solver.model.objective = options.objective;
  if (solver.model.train.path.empty()) refuse("{} names no net: give --net", options.solver);
  return solver;
}

OptimizerSettings choose_optimizer(const TrainOptions& options, const Solver& solver) {
  const OptimizerSettings usual = usual_settings(options.optimizer.value_or(solver.optimizer.rule));
  OptimizerSettings settings = has_solver(options) ? solver.optimizer : usual;
  if (settings.rule != usual.rule) {
    // These mean something else to each rule, so the solver's values do not carry over.
    settings.rule = usual.rule;
    settings.schedule.base_rate = usual.schedule.base_rate;
    settings.momentum = usual.momentum;
    settings.delta = usual.delta;
  }
  const double rate = options.lr.value_or(settings.schedule.base_rate);
  settings.schedule = options.schedule.value_or(settings.schedule);
  settings.schedule.base_rate = rate;
  settings.momentum = options.momentum.value_or(settings.momentum);
  settings.weight_decay = options.weight_decay.value_or(settings.weight_decay);
  settings.as_pytorch = options.decoupled_decay || (!has_solver(options) && onnx::is_onnx(options.net));
  settings.momentum2 = options.beta2.value_or(settings.momentum2);
  settings.delta = options.epsilon.value_or(settings.delta);
  settings.schedule.warmup_steps = options.warmup;
  if (options.decoupled_decay) {
    constexpr float kUsualDecay = 0.01F;
    if (settings.l1_decay) refuse("--optimizer adamw: {} asks for L1 decay, which it does not have", options.solver);
    settings.decoupled_decay = true;
    if (!options.weight_decay && !has_solver(options)) settings.weight_decay = kUsualDecay;
  }
  if (options.clip_norm) settings.clip_norm = options.clip_norm;
  if (settings.momentum != 0 && !has_momentum(settings.rule)) {
    refuse("--momentum {}: adagrad and rmsprop have no momentum", settings.momentum);
  }
  if (options.beta2 && settings.rule != UpdateRule::adam) refuse("--beta2 is for --optimizer adam and adamw");
  if (options.epsilon && (settings.rule == UpdateRule::sgd || settings.rule == UpdateRule::nesterov)) {
    refuse("--epsilon: sgd and nesterov have none; give --optimizer");
  }
  return settings;
}

std::uint64_t choose_seed(const TrainOptions& options, const Solver& solver) {
  return options.seed.value_or(solver.random_seed.value_or(kDefaultSeed));
}

RunSettings choose_run_settings(const TrainOptions& options, const Solver& solver, const RunSizes& sizes) {
  RunSettings run{.global_batch = choose_global_batch(options, solver, sizes),
                  .seed = choose_seed(options, solver),
                  .sharding = options.sharding,
                  .optimizer = choose_optimizer(options, solver)};
  run.asked_batch = static_cast<std::int64_t>(std::min(batch_to_compare(options, solver, sizes), 0x1p53));
  choose_micro_batch(options, solver, sizes.workers, run);
  if (options.resumed) run.stream_shift = options.resumed->samples / run.global_batch - options.resumed->step;
  run.epoch_samples = epoch_samples(run.sharding, sizes.samples, run.global_batch, sizes.workers);
  run.sync = choose_rule(options, run, sizes.workers);
  run.steps = choose_steps(options, solver, run);
  run.optimizer.schedule.total_steps = run.steps;

  run.record_every.steps = options.log_every.value_or(
      solver.display > 0 ? solver.display : std::clamp<std::int64_t>(run.steps / 10, 1, 100));
  run.averaged_steps = has_solver(options) ? solver.average_loss : run.record_every.steps;
  const bool solver_tests = solver.test_iter > 0 && solver.test_interval > 0;
  run.validate_every =
      options.val_every.value_or(solver_tests ? Interval{.steps = solver.test_interval} : Interval{.each_epoch = true});
  if (!sizes.validates) run.validate_every = {};  // it would bring the workers to rest for nothing
  run.validate_first = solver_tests && solver.test_initialization && run.due(run.validate_every, 0);
  if (options.checkpoints.keep == 0) return run;
  run.snapshot_every.steps = solver.snapshot;
  run.snapshot_at_end = solver.snapshot_after_train;
  run.checkpoint_every = options.checkpoints.every;
  return run;
}

std::vector<Range> cut_into_micro_batches(std::int64_t share, std::int64_t iter_size,
                                          std::optional<std::int64_t> limit) {
  const std::int64_t count = std::min(share, std::max(iter_size, limit ? ceil_div(share, *limit) : 1));
  std::vector<Range> parts;
  parts.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) parts.push_back(even_part(share, count, i));
  return parts;
}

}  // namespace windlass
