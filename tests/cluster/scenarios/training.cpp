#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <thread>

#include "base/random.hpp"
#include "cluster/scenarios/scenarios.hpp"
#include "optim/reference_solver.hpp"
#include "sync/exchange.hpp"

namespace windlass::scenarios {
namespace {

struct Case {
  std::int64_t weights;
  std::int64_t smallest_bucket;
  int steps;
  UpdateRule rule = UpdateRule::sgd;
  std::optional<float> clip_norm;
  bool last_worker_idle = false;  // it has no samples, and never touches its gradients
  WireSettings wire;
};

std::vector<Case> all_cases() {
  std::vector<Case> cases{{0, 16, 3},
                          {0, 16, 3, UpdateRule::sgd, 1.0F},
                          {1, 16, 3},
                          {17, 16, 3, UpdateRule::sgd, 0.01F},
                          {1000, 16, 0},
                          {1000, 64, 4, UpdateRule::sgd, 1e6F, true},
                          {300007, 1 << 15, 2, UpdateRule::sgd, {}, true}};
  for (const auto rule : testing::kAllRules) cases.push_back({3001, 512, 4, rule});
  cases.push_back({3001, 512, 4, UpdateRule::adam, 0.5F});
  for (const auto clip : {std::optional<float>(), std::optional(0.5F)}) {
    cases.push_back({3001, 64, 4, UpdateRule::sgd, clip, false, {.inbox_floats = 100}});
    cases.push_back({3001, 64, 4, UpdateRule::sgd, clip, false, {.bf16 = true, .inbox_floats = clip ? 100 : 100'000}});
  }
  return cases;
}

ExchangeSettings settings_of(const Case& test) {
  return {
      .weight_count = test.weights,
      .segments = {{{0, test.weights / 3}, 2, 0}, {{test.weights / 2, test.weights}, 0.5F, 2}},
      .optimizer = {.rule = test.rule,
                    .schedule = {.policy = RatePolicy::multistep, .base_rate = 0.1, .gamma = 0.5, .step_values = {2}},
                    .momentum = 0.9F,
                    .delta = 1e-3F,
                    .weight_decay = 0.01F,
                    .clip_norm = test.clip_norm},
      .smallest_bucket = test.smallest_bucket,
      .wire = test.wire};
}

void initialize(std::span<float> weights) {
  for (std::uint32_t i = 0; i < weights.size(); ++i) weights[i] = RandomKey{}.fork("weights").unit(i) - 0.5F;
}

/// It depends on the weight, so that a weight read too early or too late shows in the result.
double gradient_of(RandomKey key, std::int64_t index, double weight) {
  return key.unit(static_cast<std::uint32_t>(index)) - 0.5 + weight;
}

RandomKey key_of(int worker, int step) { return RandomKey{}.fork(worker).fork(step); }

/// Finishes the arena from its end in uneven stretches, at a pace that differs from run to run.
void backward(Exchange& exchange, RandomKey key, bool idle) {
  const auto weights = exchange.weights();
  const auto gradients = exchange.gradients();
  if (!idle) std::ranges::fill(gradients, std::numeric_limits<float>::quiet_NaN());
  for (auto end = std::ssize(weights); end > 0 && !idle;) {
    const auto begin = static_cast<std::int64_t>(key.below(end, end));
    for (auto i = begin; i < end; ++i) gradients[i] = static_cast<float>(gradient_of(key, i, weights[i]));
    exchange.gradients_finished(end = begin);
    const auto ticks = std::chrono::steady_clock::now().time_since_epoch().count();
    std::this_thread::sleep_for(std::chrono::microseconds(key.below(300, ticks)));
  }
}

double error_against_model(const Case& test, int busy_workers, std::span<const float> actual) {
  std::vector<float> start(test.weights);
  initialize(start);
  const auto settings = settings_of(test);
  testing::ReferenceSolver model(settings.optimizer, settings.segments, start);
  for (int step = 0; step < test.steps; ++step) {
    std::vector<double> sum(test.weights);
    for (int worker = 0; worker < busy_workers; ++worker) {
      const auto key = key_of(worker, step);
      for (std::int64_t i = 0; i < test.weights; ++i) sum[i] += gradient_of(key, i, model.weights[i]);
    }
    model.step(sum, step < 2 ? 0.1 : 0.05);
  }
  return model.relative_error(actual);
}

}  // namespace

void check_training(Cluster& cluster) {
  const bool works = cluster.self().role == Role::worker;
  const int worker = cluster.self().index;
  const int workers = cluster.layout().count(Role::worker);
  std::uint64_t digest = 0;
  int number = 0;
  for (const auto& test : all_cases()) {
    const auto name = fmt::format("case {} with {} workers", number++, workers);
    const int busy_workers = workers - (test.last_worker_idle ? 1 : 0);
    const auto exchange = make_exchange(cluster, works ? settings_of(test) : ExchangeSettings{}, initialize);
    for (int step = 0; works && step < test.steps; ++step) {
      backward(*exchange, key_of(worker, step), worker >= busy_workers);
      exchange->finish_step();
      if (step == 1) cluster.peers().agree(hash_of(exchange->weights()), "a replica in " + name);
    }
    exchange->finish();
    require(exchange->seconds().at("update") > 0 || test.steps == 0 || (works && workers < cluster.everyone().size()),
            "owners time their updates in " + name);
    if (!works) continue;
    cluster.peers().agree(hash_of(exchange->weights()), "the last replica in " + name);
    if (worker != 0) continue;
    const double error = error_against_model(test, busy_workers, exchange->weights());
    require(error < (test.wire.bf16 && cluster.layout().host_count() > 1 ? 1e-2 : 1e-4),
            fmt::format("{} is {} from the sequential model", name, error));
    digest = RandomKey{digest}.draw(hash_of(exchange->weights()));
  }
  if (works && worker == 0) {
    fmt::print("checked {} workers on {} hosts: {:x}\n", workers, cluster.layout().host_count(), digest);
  }
}

}  // namespace windlass::scenarios
