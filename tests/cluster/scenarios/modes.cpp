#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/random.hpp"
#include "cluster/scenarios/rule_model.hpp"
#include "cluster/scenarios/scenarios.hpp"

namespace windlass::scenarios {
namespace {

constexpr std::array<std::int64_t, 3> kStops{11, 12, 19};
constexpr std::int64_t kStragglerSleepsUntil = 4;

struct Case {
  SyncOptions options;
  UpdateRule rule = UpdateRule::sgd;
  std::optional<float> clip_norm;
  std::int64_t global_batch = 13;  // uneven shares
};

std::vector<Case> all_cases(int servers, int workers) {
  std::vector<Case> cases{{{.push_every = 3}},
                          {{.push_every_epoch = true}, UpdateRule::adam, 2.0F},
                          {{.average = true}, UpdateRule::rmsprop},
                          {{.push_every = 2, .average = true}, UpdateRule::sgd, {}, 1},
                          {{.push_every = 4, .average = true, .outer_lr = 0.7F}}};
  if (servers == 0) return cases;
  cases.insert(cases.end(), {{{.mode = SyncMode::asp}},
                             {{.mode = SyncMode::asp, .push_every = 3}, UpdateRule::adam},
                             {{.mode = SyncMode::ssp, .staleness = 0}, UpdateRule::sgd, 2.0F},
                             {{.mode = SyncMode::ssp, .staleness = 2}},
                             {{.mode = SyncMode::ssp, .staleness = 1, .push_every = 2}, UpdateRule::adagrad}});
  if (workers == 1) return cases;
  cases.insert(cases.end(), {{{.backup_workers = 1}},
                             {{.backup_workers = workers - 1}, UpdateRule::adam},
                             {{.backup_workers = 1}, UpdateRule::sgd, 2.0F},
                             {{.backup_workers = 1, .push_every = 2, .average = true, .outer_momentum = 0.5F}}});
  return cases;
}

ExchangeSettings settings_of(const Case& test) {
  return {.weight_count = SeenPush::kWeights,
          .segments = {{{0, 40}, 2, 0}, {{50, 60}, 0, 1}},
          .optimizer = {.rule = test.rule,
                        .schedule = {.policy = RatePolicy::exp, .base_rate = 0.05, .gamma = 0.97},
                        .momentum = 0.8F,
                        .delta = 1e-2F,
                        .weight_decay = 0.01F,
                        .clip_norm = test.clip_norm},
          .smallest_bucket = 1};  // so that a shard travels in several chunks
}

void initialize(std::span<float> weights) {
  for (std::uint32_t i = 0; i < weights.size(); ++i) weights[i] = RandomKey{}.fork("start").unit(i) - 0.5F;
}

/// Steps at a seeded random pace, and notes what it sees. Where the rule waits for nobody, the last worker does not
/// start until another has seen the job advance, so a rule that did wait would never end.
class Witness {
 public:
  Witness(Cluster& cluster, Exchange& exchange, const SyncRule& rule)
      : workers_(cluster.peers()),
        exchange_(exchange),
        share_(share_of_worker(rule, workers_.size(), workers_.index())),
        has_straggler_(workers_.size() > 1 && (rule.mode == SyncMode::asp || rule.backup_workers > 0)) {}

  std::vector<SeenPush> run() {
    const int straggler = workers_.size() - 1;
    const bool straggles = has_straggler_ && workers_.index() == straggler;
    bool must_wake = has_straggler_ && !straggles;
    if (straggles) workers_.wait_for_post("the others to go on alone");
    for (const auto stop : kStops) {
      for (exchange_.rest_at(stop); exchange_.steps_done() < stop;) {
        step(stop);
        if (exchange_.steps_done() >= kStragglerSleepsUntil && std::exchange(must_wake, false)) {
          workers_.post({}, straggler, "the straggler");
        }
      }
      require(exchange_.steps_done() == stop && open_.batches == 0, "a stop is met exactly, with all work pushed");
      workers_.agree(hash_of(exchange_.weights()), "the weights at rest");
    }
    for (int other = 0; straggles && other < straggler; ++other) workers_.collect({}, other, "the others");
    const auto counts = exchange_.statistics();
    require(counts.batches_applied + counts.batches_discarded == batch_, "every batch is applied or discarded");
    return seen_;
  }

 private:
  void step(std::int64_t stop) {
    const auto weights = exchange_.weights();
    if (open_.batches++ == 0) std::ranges::copy(weights, open_.pulled.begin());
    const auto delay = RandomKey{}.fork(workers_.index()).below(300 + 600 * workers_.index(), batch_);
    std::this_thread::sleep_for(std::chrono::microseconds(delay));
    for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
      exchange_.gradients()[i] = static_cast<float>(share_ * mean_gradient(workers_.index(), batch_, i, weights[i]));
    }
    ++batch_;

    const auto done_before = exchange_.steps_done();
    auto before = exchange_.statistics();
    exchange_.finish_step();
    const auto after = exchange_.statistics();
    require(exchange_.steps_done() >= done_before, "progress never falls");
    if (after.pushes_applied + after.pushes_discarded == std::ssize(seen_)) return;
    before.staleness.resize(after.staleness.size());
    const auto raised_bin = std::ranges::mismatch(after.staleness, before.staleness).in1 - after.staleness.begin();
    open_.missed = after.pushes_discarded > before.pushes_discarded ? -1 : raised_bin;
    open_.stop = stop;
    seen_.push_back(std::exchange(open_, {.first_batch = batch_}));
  }

  const Group& workers_;
  Exchange& exchange_;
  double share_;
  bool has_straggler_;
  std::int64_t batch_ = 0;
  SeenPush open_;
  std::vector<SeenPush> seen_;
};

void check_case(Cluster& cluster, const ExchangeSettings& settings, const SyncRule& rule) {
  const bool works = cluster.self().role == Role::worker;
  const auto exchange =
      make_exchange(cluster, works ? settings : ExchangeSettings{}, initialize, works ? rule : SyncRule{});
  std::map<std::string, double> spans;
  exchange->observe([&](const char* phase, auto start, auto end) {
    spans[phase] += std::chrono::duration<double>(end - start).count();
  });
  const auto seen = works ? Witness(cluster, *exchange, rule).run() : std::vector<SeenPush>{};
  exchange->finish();
  for (const auto& [phase, seconds] : exchange->seconds()) {
    require(std::abs(spans[phase] - seconds) < 1e-6, "an observer hears of all the time in " + phase);
  }
  require(works || spans["update"] > 0, "servers time their updates");
  if (!works) return;

  const Group& workers = cluster.peers();
  std::vector<std::vector<SeenPush>> by_worker(workers.size(), seen);
  for (int worker = 0; worker < workers.size(); ++worker) workers.broadcast_resizing(by_worker[worker], worker, "logs");
  if (workers.index() > 0) return;
  if (rule.backup_workers > 0) require(by_worker.back()[0].missed < 0, "the straggler's push is discarded");
  check_against_rule(settings, rule, by_worker, kStops.back(), exchange->weights());
}

}  // namespace

void check_modes(Cluster& cluster) {
  const int servers = cluster.layout().count(Role::server);
  const int workers = cluster.layout().count(Role::worker);
  for (const auto& test : all_cases(servers, workers)) {
    SyncRule rule = choose_sync_rule(test.options, servers, workers);
    rule.global_batch = test.global_batch;
    rule.epoch_steps = 5;
    try {
      check_case(cluster, settings_of(test), rule);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("{} ({} workers, {})", error.what(), workers, to_string(rule)));
    }
  }
  if (cluster.self().rank == servers) fmt::print("checked {} workers\n", workers);
}

}  // namespace windlass::scenarios
