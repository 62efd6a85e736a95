#include "cluster/scenarios/rule_model.hpp"

#include <algorithm>
#include <cmath>

#include "base/random.hpp"
#include "cluster/scenarios/scenarios.hpp"
#include "optim/reference_solver.hpp"
#include "optim/schedule.hpp"

namespace windlass::scenarios {
namespace {

using Values = std::vector<double>;

struct Version {
  Values weights;
  std::int64_t batches = 0;          // applied so far; a round counts as one from every worker
  std::vector<std::int64_t> pushes;  // applied so far, by worker

  bool matches(std::span<const float> seen) const {
    return std::ranges::equal(weights, seen, [](double ours, float theirs) { return std::abs(ours - theirs) < 2e-5; });
  }
};

class RuleModel {
 public:
  RuleModel(const ExchangeSettings& settings, const SyncRule& rule, const std::vector<std::vector<SeenPush>>& seen)
      : settings_(settings),
        rule_(rule),
        seen_(seen),
        workers_(static_cast<int>(seen.size())),
        next_(workers_),
        server_(settings.optimizer, settings.segments, seen[0][0].pulled),
        versions_{{.weights = server_.weights, .pushes = std::vector<std::int64_t>(workers_)}},
        velocity_(SeenPush::kWeights) {
    auto local = settings.optimizer;
    if (rule.applies_stale_pushes() && workers_ > 1 && local.rule == UpdateRule::sgd) local.rule = UpdateRule::nesterov;
    locals_.assign(workers_, {local, settings.segments, seen[0][0].pulled});
  }

  void play(std::int64_t steps, std::span<const float> result) {
    while (versions_.back().batches < steps * workers_) {
      versions_.push_back(rule_.applies_stale_pushes() ? after_one_push() : after_one_round());
    }
    require(versions_.back().batches == steps * workers_, "the run is as long as was asked");
    require(versions_.back().matches(result), "the result is the model's");
    for (int worker = 0; worker < workers_; ++worker) {
      skip_discarded(worker);
      require(next_[worker] == seen_[worker].size(), "every push that was counted as applied was");
    }
  }

 private:
  /// The version that the worker's next push started from, if that push is the next update's.
  const Version* start_if_due(int worker) {
    skip_discarded(worker);
    if (next_[worker] == seen_[worker].size()) return nullptr;
    const SeenPush& push = seen_[worker][next_[worker]];
    const auto start = std::ssize(versions_) - 1 - push.missed;
    return push.missed >= 0 && start >= 0 && versions_[start].matches(push.pulled) ? &versions_[start] : nullptr;
  }

  void skip_discarded(int worker) {
    while (next_[worker] < seen_[worker].size() && seen_[worker][next_[worker]].missed < 0) {
      require(rule_.backup_workers > 0, "only backup workers' pushes are discarded");
      const auto& pulled = seen_[worker][next_[worker]].pulled;
      const auto start = std::ranges::find_if(versions_, [&](const Version& v) { return v.matches(pulled); });
      if (start == versions_.end()) return;  // it is yet to come
      take_local_steps(worker, *start);
    }
  }

  static Values gradient_at(int worker, std::int64_t batch, const Values& weights) {
    Values gradient(weights.size());
    for (std::int64_t i = 0; i < std::ssize(weights); ++i) gradient[i] = mean_gradient(worker, batch, i, weights[i]);
    return gradient;
  }

  double rate_at(std::int64_t step) const { return learning_rate(settings_.optimizer.schedule, step); }

  /// The worker's model after its next push's steps.
  const Values& take_local_steps(int worker, const Version& start) {
    const SeenPush& push = seen_[worker][next_[worker]++];
    auto& solver = locals_[worker];
    solver.weights = start.weights;
    for (std::int64_t i = 0; i < push.batches; ++i) {
      solver.step(gradient_at(worker, push.first_batch + i, solver.weights),
                  rate_at(std::min(start.batches / workers_ + i, push.stop - 1)));
    }
    return solver.weights;
  }

  Version after_one_push() {
    for (int worker = 0; worker < workers_; ++worker) {
      const Version* start = start_if_due(worker);
      if (start == nullptr) continue;
      const SeenPush& push = seen_[worker][next_[worker]];
      Version next = versions_.back();
      require(start->pushes[worker] == next.pushes[worker], "a worker reads its own pushes");
      require(rule_.mode == SyncMode::asp || std::ranges::min(start->pushes) >= next.pushes[worker] - rule_.staleness,
              "no read is staler than the bound");
      const double weight = share_of_worker(rule_, workers_, worker) * 2 * workers_ /
                            std::max(2.0 * workers_, static_cast<double>(push.missed));
      const Values& local = take_local_steps(worker, *start);
      for (std::size_t i = 0; i < local.size(); ++i) next.weights[i] += weight * (local[i] - start->weights[i]);
      next.batches += push.batches;
      ++next.pushes[worker];
      return next;
    }
    throw std::runtime_error("check failed: a push was lost or applied twice, or a pull was torn");
  }

  Version after_one_round() {
    const bool gradients = rule_.steps_per_push() == 1 && !rule_.average && !settings_.optimizer.clip_norm;
    Version next = versions_.back();
    Values mean(SeenPush::kWeights);  // of the members' gradients or models
    double shares = 0;
    int members = 0;
    std::int64_t batches = 0;
    for (int worker = 0; worker < workers_; ++worker) {
      if (start_if_due(worker) != &versions_.back()) continue;
      const SeenPush& push = seen_[worker][next_[worker]];
      const Values& model = take_local_steps(worker, next);
      const Values pushed = gradients ? gradient_at(worker, push.first_batch, next.weights) : model;
      const double share = share_of_worker(rule_, workers_, worker);
      for (std::size_t i = 0; i < mean.size(); ++i) mean[i] += share * pushed[i];
      shares += share;
      ++members;
      batches = push.batches;
      require(batches == std::min(rule_.steps_per_push(), push.stop - next.batches / workers_), "pushes are full");
    }
    require(members == workers_ - rule_.backup_workers, "a round has one whole version, and all but the backups");
    for (double& value : mean) value /= shares;
    if (gradients) server_.step(mean, rate_at(next.batches / workers_));
    next.weights = gradients ? server_.weights : after_outer_step(next.weights, mean);
    next.batches += batches * workers_;
    return next;
  }

  Values after_outer_step(Values weights, const Values& mean_model) {
    if (!rule_.outer) return mean_model;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const double change = weights[i] - mean_model[i];
      velocity_[i] = rule_.outer->momentum * velocity_[i] + change;
      weights[i] -= rule_.outer->rate * (change + rule_.outer->momentum * velocity_[i]);
    }
    return weights;
  }

  const ExchangeSettings& settings_;
  const SyncRule& rule_;
  const std::vector<std::vector<SeenPush>>& seen_;
  int workers_;
  std::vector<std::size_t> next_;  // by worker: its first push that has not been played
  testing::ReferenceSolver server_;
  std::vector<testing::ReferenceSolver> locals_;
  std::vector<Version> versions_;
  Values velocity_;
};

}  // namespace

double share_of_worker(const SyncRule& rule, int workers, int worker) {
  const auto samples = rule.global_batch / workers + (worker < rule.global_batch % workers ? 1 : 0);
  return static_cast<double>(samples) / static_cast<double>(rule.global_batch);
}

double mean_gradient(int worker, std::int64_t batch, std::int64_t index, double weight) {
  return RandomKey{}.fork(worker).fork(batch).unit(static_cast<std::uint32_t>(index)) - 0.5 + weight;
}

void check_against_rule(const ExchangeSettings& settings, const SyncRule& rule,
                        const std::vector<std::vector<SeenPush>>& by_worker, std::int64_t steps,
                        std::span<const float> result) {
  RuleModel(settings, rule, by_worker).play(steps, result);
}

}  // namespace windlass::scenarios
