#include "sync/exchange.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "ps/dense_table.hpp"
#include "sync/relaxed_exchange.hpp"

namespace windlass {
namespace {

using Initializer = std::function<void(std::span<float>)>;

/// A job of one rank, which updates each stretch of weights while its gradient is still in cache.
class LoneExchange final : public Exchange, public GradientSink {
 public:
  LoneExchange(const ExchangeSettings& settings, const Initializer& initialize)
      : weights_(settings.weight_count * sizeof(float)),
        gradients_(weights_.size()),
        shard_(settings, weights_.as<float>()),
        pending_{0, settings.weight_count} {
    shard_.add_piece(pending_, {gradients_.as<float>().data()});
    initialize(weights_.as<float>());
  }

  std::span<float> weights() override { return weights_.as<float>(); }
  std::span<float> gradients() override { return gradients_.as<float>(); }

  void gradients_finished(std::int64_t from) override {
    if (!shard_.clips()) timer_.time(PhaseTimer::Phase::update, [&] { update_from(from); });
  }

  GradientSink* sink() override { return shard_.clips() ? nullptr : this; }
  void expect(Range range) override {
    taken_.insert(std::ranges::upper_bound(taken_, range.begin, {}, &Range::begin), range);
  }
  void take(Range part, const float* gradient) override { shard_.apply_given(0, part, gradient); }
  std::array<const float*, 3> arrays_for(Range part) const override { return shard_.arrays_from(0, part.begin); }

  void halt() override {}
  void save(StateWriter& state) override { shard_.save(state, weights()); }
  void finish() override {}
  std::map<std::string, double> seconds() const override { return timer_.seconds(); }
  void observe(const PhaseTimer::Observer& observer) override { timer_.observe(observer); }

 private:
  std::int64_t end_step() override {
    timer_.time(PhaseTimer::Phase::update, [&] {
      if (shard_.clips()) {
        shard_.reduce(0);
        shard_.clip(shard_.squared_norm());
      }
      update_from(0);
    });
    pending_ = shard_.range_of(0);
    shard_.begin_step(steps_in_this_job() + 1);
    return steps_done() + 1;
  }

  void read_state(const SavedState& state) override {
    state.read(kWeightsName, 0, weights());
    shard_.restore(state);
  }

  void update_from(std::int64_t from) {
    for (; !taken_.empty() && taken_.back().begin >= from; taken_.pop_back()) {
      shard_.apply(0, {taken_.back().end, pending_.end});
      pending_.end = taken_.back().begin;
    }
    if (from >= pending_.end) return;
    shard_.apply(0, {from, pending_.end});
    pending_.end = from;
  }

  Pages weights_;
  Pages gradients_;
  Shard shard_;
  Range pending_;             // not yet updated in this step
  std::vector<Range> taken_;  // ascending: the parts of that which the sink has updated
  PhaseTimer timer_;
};

/// Both synchronous modes: they differ only in which ranks own the table's shards.
class LockstepExchange final : public Exchange {
 public:
  LockstepExchange(Cluster& cluster, const ExchangeSettings& settings, const Initializer& initialize)
      : table_(cluster, settings, initialize) {}

  std::span<float> weights() override { return table_.weights(); }
  std::span<float> gradients() override { return table_.gradients(); }
  void gradients_finished(std::int64_t from) override { table_.push(from); }
  FactorTable* factors() override { return table_.factors(); }
  void halt() override { table_.serve_until_halt(); }
  void save(StateWriter& state) override { table_.save(state); }
  void finish() override { table_.serve_and_close(); }
  std::map<std::string, double> seconds() const override { return table_.timer().seconds(); }
  void observe(const PhaseTimer::Observer& observer) override { table_.timer().observe(observer); }

  ExchangeStatistics statistics() const override {
    ExchangeStatistics counts = Exchange::statistics();
    table_.count_traffic(counts);
    return counts;
  }

 private:
  std::int64_t end_step() override {
    table_.pull();
    return steps_done() + 1;
  }

  void read_state(const SavedState& state) override { table_.restore(state); }

  DenseTable table_;
};

/// Every field is named, so that one added later cannot be forgotten: this would no longer compile.
void broadcast_settings(const Group& group, int root, ExchangeSettings& settings) {
  constexpr std::string_view kWhat = "the optimizer's settings";
  auto& [weight_count, segments, optimizer, smallest_bucket, wire, takes_sums_of_steps] = settings;
  auto& [bf16, inbox_floats, factored, global_batch] = wire;
  auto& [rule, own_rule, schedule, momentum, momentum2, rms_decay, delta, weight_decay, l1_decay, decoupled_decay,
         as_pytorch, clip_norm] = optimizer;
  auto& [policy, base_rate, gamma, power, step_size, step_values, total_steps, warmup_steps] = schedule;
  const auto broadcast = [&](auto&... values) {
    (group.broadcast(std::as_writable_bytes(std::span(&values, 1)), root, kWhat), ...);
  };
  broadcast(weight_count, smallest_bucket, rule, momentum, momentum2, rms_decay, delta, weight_decay, l1_decay,
            decoupled_decay, as_pytorch, clip_norm, policy, base_rate, gamma, power, step_size, total_steps,
            warmup_steps, bf16, inbox_floats, global_batch, takes_sums_of_steps);
  group.broadcast_resizing(factored, root, kWhat);
  group.broadcast_resizing(segments, root, kWhat);
  group.broadcast_resizing(step_values, root, kWhat);
}

}  // namespace

std::unique_ptr<Exchange> make_exchange(Cluster& cluster, ExchangeSettings settings, const Initializer& initialize,
                                        SyncRule rule) {
  if (cluster.everyone().size() == 1 && rule.exact()) return std::make_unique<LoneExchange>(settings, initialize);
  const int first_worker = cluster.layout().count(Role::server);
  broadcast_settings(cluster.everyone(), first_worker, settings);
  cluster.everyone().broadcast(std::as_writable_bytes(std::span(&rule, 1)), first_worker, "the synchronisation rule");
  if (!rule.exact()) return make_relaxed_exchange(cluster, settings, initialize, rule);
  return std::make_unique<LockstepExchange>(cluster, settings, initialize);
}

}  // namespace windlass
