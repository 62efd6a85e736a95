#include "sync/sparse_exchange.hpp"

#include "base/fail.hpp"
#include "ps/tables/saved_shards.hpp"
#include "sync/relaxed_exchange.hpp"

namespace windlass {
namespace {

using Phase = PhaseTimer::Phase;

bool takes_local_steps(const SyncRule& sync) { return sync.steps_per_push() > 1 || sync.average; }

std::vector<float> numbers_of(const SparseRule& rule) {
  return {static_cast<float>(rule.kind), rule.scaled ? 1.0F : 0.0F, rule.rate, rule.l1, rule.l2, rule.batch};
}

}  // namespace

SparseRule read_sparse_rule(const SavedState& state) {
  std::vector<float> numbers = numbers_of({});
  state.read(kSparseRuleName, 0, numbers);
  const auto kind = static_cast<SparseRule::Kind>((numbers[0] >= 1 ? 1 : 0) + (numbers[0] >= 2 ? 1 : 0));
  return {kind, kind != SparseRule::Kind::sgd && numbers[1] != 0, numbers[2], numbers[3], numbers[4], numbers[5]};
}

SparseExchange::SparseExchange(Cluster& cluster, const SparseRule& rule, const SyncRule& sync)
    : cluster_(cluster),
      sync_(sync),
      share_(cluster.self().role == Role::worker ? share_of_batch(cluster, sync) : 0),
      service_(cluster),
      model_(service_, rule, takes_local_steps(sync), sync.lockstep() && cluster.layout().count(Role::worker) > 1),
      saved_rule_(numbers_of(rule)) {
  if (!sync.lockstep()) {
    require_samples_for_all(cluster, sync);
    pacer_.emplace(cluster, pacing_of(sync, cluster.layout().count(Role::worker)));
  }
  if (takes_local_steps(sync)) local_.emplace(model_, static_cast<float>(share_));
  service_.drain();  // the shards then exist
}

std::vector<float> SparseExchange::pull(std::span<const Key> keys, const std::function<bool()>& meanwhile) {
  std::vector<float> weights;
  if (local_) {
    timer_.time(Phase::pull, [&] { weights = local_->read(keys, own_step()); });
    return weights;
  }
  std::optional<Future<float>> reading;
  timer_.time(Phase::pull, [&] { reading = model_.read(keys, steps_done()); });
  while (!reading->ready() && meanwhile()) {
  }
  timer_.time(Phase::waiting, [&] { weights = reading->get(); });
  return weights;
}

void SparseExchange::settle() { service_.synchronize(); }

void SparseExchange::rest_at(std::int64_t step) {
  if (pending_ == 0) answer_.batches = sync_.steps_per_push();
  answer_.batches = std::min(answer_.batches, step - answer_.steps_done);
  stop_ = step;
}

std::int64_t SparseExchange::end_step() {
  SparsePush push = gradients_;
  if (local_) timer_.time(Phase::local_update, [&] { local_->apply(gradients_, own_step()); });
  if (++pending_ < answer_.batches) {
    cluster_.show_progress();
    return std::max(steps_done(), own_step());
  }
  if (local_) timer_.time(Phase::push, [&] { push = local_->take_changes(); });
  pacer_ ? push_when_paced(push) : push_in_lockstep(push);
  if (answer_.updates_missed == Answer::kDiscarded) {
    ++statistics_.pushes_discarded;
    statistics_.batches_discarded += pending_;
  } else {
    statistics_.count_applied(pending_, answer_.updates_missed);
  }
  pending_ = 0;
  if (!is_resting()) return std::max(steps_done(), answer_.steps_done);
  rest_early_ = false;
  return stop_ = answer_.steps_done;
}

// The owners take the workers' changes in order, so the last worker's order to apply them comes after all.
void SparseExchange::push_in_lockstep(SparsePush push) {
  const Group& workers = cluster_.peers();
  timer_.time(Phase::push, [&] {
    if (workers.size() == 1) {
      model_.apply(push, steps_done());
      return;
    }
    model_.add_to_round(push);
    if (workers.index() == workers.size() - 1) model_.apply_round(1, steps_done());
    service_.advance_clock();
  });
  answer_.steps_done += pending_;
  answer_.batches = std::min(sync_.steps_per_push(), stop_ - answer_.steps_done);
}

void SparseExchange::push_when_paced(SparsePush push) {
  if (sync_.applies_stale_pushes()) {
    timer_.time(Phase::push, [&] {
      model_.apply(push, answer_.steps_done);
      service_.drain();
    });
  }
  const auto deliver = [&](const Order& order) {
    model_.add_to_round(push);
    if (order.kind == Order::Kind::apply) model_.apply_round(order.scale, order.step);
    service_.drain();
  };
  timer_.time(Phase::waiting, [&] {
    answer_ = pacer_->report({.batches = pending_, .stop = stop_, .share = share_, .rest_early = rest_early_}, deliver);
  });
}

void SparseExchange::halt() {
  timer_.time(Phase::waiting, [&] {
    service_.release();
    if (pacer_) pacer_->run_until_halt();
    service_.halt();
  });
}

void SparseExchange::save(StateWriter& state) {
  service_.on_own_shard(model_.rows().handle().number(), [&](const WholeShard& shard) {
    save_shard(shard, kSparseRowsName, state);
    if (shard.owner == 0) state.piece(kSparseRuleName, std::ssize(saved_rule_), 0, saved_rule_);
  });
}

void SparseExchange::read_state(const SavedState& state) {
  service_.halt();
  service_.on_own_shard(model_.rows().handle().number(),
                        [&](const WholeShard& shard) { restore_shard(shard, kSparseRowsName, state); });
  cluster_.everyone().barrier("the owners to read their shards");
  stop_ = answer_.steps_done = state.step();
  if (pacer_) pacer_->restart_at(state.step());
}

void SparseExchange::finish() {
  halt();
  service_.close();
}

// An owner's serving lies inside its waits.
std::map<std::string, double> SparseExchange::seconds() const {
  auto seconds = timer_.seconds();
  seconds["update"] = service_.serving_seconds();
  double nested = seconds["update"];
  for (const char* phase : {"push", "pull", "waiting"}) {
    const double part = std::min(nested, seconds[phase]);
    seconds[phase] -= part;
    nested -= part;
  }
  return seconds;
}

ExchangeStatistics SparseExchange::statistics() const {
  ExchangeStatistics counts = statistics_;
  service_.count_traffic(counts);
  return counts;
}

}  // namespace windlass
