#include "sync/relaxed_exchange.hpp"

#include <algorithm>
#include <optional>

#include "base/fail.hpp"
#include "optim/local_solver.hpp"
#include "ps/dense_table.hpp"
#include "ps/served_table.hpp"

namespace windlass {
namespace {

using Initializer = std::function<void(std::span<float>)>;
using Phase = PhaseTimer::Phase;

/// Nothing on a server.
std::optional<LocalSolver> make_local_solver(const Cluster& cluster, const ExchangeSettings& settings,
                                             const SyncRule& rule) {
  if (cluster.self().role != Role::worker) return std::nullopt;
  OptimizerSettings optimizer = settings.optimizer;
  // Plain momentum turns a late gradient into oscillation. Nesterov's form looks one step ahead, and one step of the
  // whole job is what a push misses on average.
  if (rule.applies_stale_pushes() && cluster.peers().size() > 1 && optimizer.rule == UpdateRule::sgd) {
    optimizer.rule = UpdateRule::nesterov;
  }
  return LocalSolver(optimizer, settings.segments, settings.weight_count, share_of_batch(cluster, rule));
}

/// A table that is pushed sums of local steps, which it subtracts as they are or takes an outer step on.
TableSettings table_of_steps(const ExchangeSettings& settings, const SyncRule& rule) {
  const OuterStep outer = rule.outer.value_or(OuterStep{.rate = 1, .momentum = 0});
  return {
      .weight_count = settings.weight_count,
      .optimizer = {.rule = UpdateRule::nesterov, .schedule = {.base_rate = outer.rate}, .momentum = outer.momentum},
      .smallest_bucket = settings.smallest_bucket,
      .wire = {.bf16 = settings.wire.bf16, .inbox_floats = settings.wire.inbox_floats},
      .takes_sums_of_steps = true};
}

/// Local steps in lockstep, with or without servers.
class LocalStepsExchange final : public Exchange {
 public:
  LocalStepsExchange(Cluster& cluster, const ExchangeSettings& settings, const Initializer& initialize,
                     const SyncRule& rule)
      : cluster_(cluster),
        steps_per_push_(rule.steps_per_push()),
        table_(cluster, table_of_steps(settings, rule), initialize),
        solver_(make_local_solver(cluster, settings, rule)),
        weights_(solver_ ? table_.weights().size_bytes() : 0) {
    if (solver_) std::ranges::copy(table_.weights(), weights_.as<float>().begin());
  }

  std::span<float> weights() override { return weights_.as<float>(); }
  std::span<float> gradients() override { return solver_ ? solver_->gradients() : std::span<float>{}; }
  void gradients_finished(std::int64_t /*from*/) override {}
  void rest_at(std::int64_t step) override { stop_ = step; }
  void halt() override { table_.serve_until_halt(); }

  void save(StateWriter& state) override {
    table_.save(state);
    if (solver_) solver_->save(state);
  }

  void finish() override {
    if (solver_ && solver_->pending() > 0) merge(*solver_);
    table_.serve_and_close();
  }

  std::map<std::string, double> seconds() const override { return table_.timer().seconds(); }
  void observe(const PhaseTimer::Observer& observer) override { table_.timer().observe(observer); }

  ExchangeStatistics statistics() const override {
    ExchangeStatistics counts = statistics_;
    table_.count_traffic(counts);
    return counts;
  }

 private:
  std::int64_t end_step() override {
    if (!solver_) throw std::logic_error("only workers take steps");
    LocalSolver& solver = *solver_;
    table_.timer().time(Phase::local_update, [&] { solver.step(steps_done(), weights(), table_.gradients()); });
    if (solver.pending() == steps_per_push_ || steps_done() + 1 == stop_) {
      merge(solver);
    } else {
      cluster_.show_progress();
    }
    return steps_done() + 1;
  }

  void read_state(const SavedState& state) override {
    table_.restore(state);
    if (!solver_) return;
    std::ranges::copy(table_.weights(), weights().begin());
    solver_->restore(state);
  }

  void merge(LocalSolver& solver) {
    table_.pull();
    table_.timer().time(Phase::pull, [&] { std::ranges::copy(table_.weights(), weights().begin()); });
    statistics_.count_applied(solver.pending(), 0);
    solver.restart_sum();
  }

  Cluster& cluster_;
  std::int64_t steps_per_push_;
  DenseTable table_;
  std::optional<LocalSolver> solver_;
  Pages weights_;
  std::int64_t stop_ = 0;
  ExchangeStatistics statistics_;
};

/// Otherwise gradients are pushed as they are, and the servers run the solver.
bool solves_on_workers(const ExchangeSettings& settings, const SyncRule& rule) {
  return rule.applies_stale_pushes() || rule.steps_per_push() > 1 || rule.average || settings.optimizer.clip_norm;
}

/// Each worker at its own pace: ssp, asp, and bsp with backup workers.
class ServedExchange final : public Exchange {
 public:
  ServedExchange(Cluster& cluster, const ExchangeSettings& settings, const Initializer& initialize,
                 const SyncRule& rule)
      : cluster_(cluster),
        steps_per_push_(rule.steps_per_push()),
        share_(share_of_batch(cluster, rule)),
        table_(cluster, solves_on_workers(settings, rule) ? table_of_steps(settings, rule) : settings,
               pacing_of(rule, cluster.layout().count(Role::worker)), initialize),
        solver_(solves_on_workers(settings, rule) ? make_local_solver(cluster, settings, rule) : std::nullopt) {}

  std::span<float> weights() override { return table_.weights(); }
  std::span<float> gradients() override { return solver_ ? solver_->gradients() : table_.outbox(); }
  void gradients_finished(std::int64_t /*from*/) override {}

  void rest_at(std::int64_t step) override {
    expect(is_resting() && step >= stop_, "the next stop is named at rest");
    answer_.batches = std::min(steps_per_push_, step - stop_);
    stop_ = step;
  }

  bool can_rest_early() const override { return true; }
  void rest_early() override { rest_early_ = true; }
  bool is_resting() const override { return answer_.batches == 0; }

  void halt() override {
    expect(is_resting(), "the exchange halts at rest");
    table_.serve_until_halt();
  }

  void save(StateWriter& state) override {
    table_.save(state);
    if (solver_) solver_->save(state);
  }

  void finish() override { halt(); }
  std::map<std::string, double> seconds() const override { return table_.timer().seconds(); }
  void observe(const PhaseTimer::Observer& observer) override { table_.timer().observe(observer); }
  ExchangeStatistics statistics() const override { return table_.statistics(); }

 private:
  void read_state(const SavedState& state) override {
    table_.restore(state);
    if (solver_) solver_->restore(state);
    stop_ = answer_.steps_done = state.step();
  }

  std::int64_t end_step() override {
    expect(!is_resting(), "a step leads to a stop");
    if (solver_) {
      LocalSolver& solver = *solver_;
      table_.timer().time(Phase::local_update,
                          [&] { solver.step(estimated_step(solver), weights(), table_.outbox()); });
      if (solver.pending() < answer_.batches) {
        cluster_.show_progress();
        return std::max(steps_done(), estimated_step(solver));
      }
      solver.restart_sum();
    }
    answer_ = table_.exchange({.batches = answer_.batches, .stop = stop_, .share = share_, .rest_early = rest_early_});
    if (!is_resting()) return std::max(steps_done(), answer_.steps_done);
    rest_early_ = false;
    return stop_ = answer_.steps_done;
  }

  /// Between pushes, a worker takes the others to be as fast as itself.
  std::int64_t estimated_step(const LocalSolver& solver) const {
    return std::min(answer_.steps_done + solver.pending(), stop_ - 1);
  }

  Cluster& cluster_;
  std::int64_t steps_per_push_;
  double share_;
  ServedTable table_;
  std::optional<LocalSolver> solver_;
  std::int64_t stop_ = 0;
  bool rest_early_ = false;
  Answer answer_;
};

}  // namespace

double share_of_batch(const Cluster& cluster, const SyncRule& rule) {
  const int workers = cluster.layout().count(Role::worker);
  const auto batch = rule.global_batch > 0 ? rule.global_batch : workers;
  return static_cast<double>(even_part(batch, workers, cluster.self().index).size()) / static_cast<double>(batch);
}

Pacing pacing_of(const SyncRule& rule, int workers) {
  Pacing pacing{.steps_per_push = rule.steps_per_push()};
  if (rule.mode == SyncMode::bsp) pacing.pushes_per_round = workers - rule.backup_workers;
  if (rule.mode == SyncMode::ssp) pacing.staleness = rule.staleness;
  return pacing;
}

void require_samples_for_all(const Cluster& cluster, const SyncRule& rule) {
  if (const int workers = cluster.layout().count(Role::worker); rule.global_batch > 0 && rule.global_batch < workers) {
    refuse(
        "a global batch of {} leaves some of the {} workers without samples, and their empty pushes would count as "
        "work ({}): enlarge the batch or use fewer workers",
        rule.global_batch, workers, to_string(rule));
  }
}

std::unique_ptr<Exchange> make_relaxed_exchange(Cluster& cluster, const ExchangeSettings& settings,
                                                const Initializer& initialize, const SyncRule& rule) {
  expect(rule.steps_per_push() > 0, "a push holds a step");
  if (rule.lockstep()) return std::make_unique<LocalStepsExchange>(cluster, settings, initialize, rule);
  if (settings.wire.bf16) refuse("bf16 on the wire needs workers in lockstep, which {} has not", to_string(rule));
  require_samples_for_all(cluster, rule);
  return std::make_unique<ServedExchange>(cluster, settings, initialize, rule);
}

}  // namespace windlass
