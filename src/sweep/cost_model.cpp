#include "sweep/cost_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "ps/striping.hpp"
#include "ps/table_settings.hpp"
#include "sync/sync_rule.hpp"

namespace windlass::sweep {
namespace {

constexpr double kBytesPerWeight = sizeof(float);
constexpr double kOptimizerPasses = 4;  // reading and writing the weights and their history
constexpr double kLeastPassSeconds = 0.1e-9;
constexpr double kSocketSecondsPerByte = 1e-9;   // of a core, for each byte sent or received
constexpr double kSocketShareInLockstep = 0.85;  // of the link: between rounds, TCP's queues must drain
constexpr double kSocketShareAllToAll = 0.6;     // and among three hosts or more, each round waits for its slowest flow
constexpr double kSocketBufferBytes = 1 << 20;
constexpr double kMostBufferedShare = 2.0 / 3;
constexpr double kLatenciesPerDelivery = 3;  // a Put, its flush, and the flag
constexpr std::int64_t kSmallestGpuBucket = std::int64_t{1} << 18;

/// How many deviations the slowest of so many normal variables lies above their mean: Blom's estimate.
double expected_excess(int count) {
  const double quantile = (count - 0.375) / (count + 0.25);
  return 4.91 * (std::pow(quantile, 0.14) - std::pow(1 - quantile, 0.14));
}

/// What each host of workers hands to the network at one moment of backward.
struct Parcel {
  double ready = 0;  // as a share of the step's computation
  double bytes = 0;
  bool is_factors = false;
};

class Model {
 public:
  Model(const Costs& costs, const Network& network, const Arrangement& arrangement)
      : costs_(costs),
        network_(network),
        at_(arrangement),
        hosts_(arrangement.worker_hosts()),
        per_host_(std::min(arrangement.workers, arrangement.workers_per_host)),
        weights_(static_cast<double>(costs.step.weights)),
        step_{.gradients = costs.gradient_seconds * std::ceil(arrangement.batch),
              .input = costs.input_seconds * std::ceil(arrangement.batch)} {}

  Prediction predict() {
    if (at_.mode == SyncMode::ssp || at_.mode == SyncMode::asp) return at_own_pace();
    step_.uneven_steps = step_.gradients * costs_.unevenness * expected_excess(at_.workers) / std::sqrt(at_.push_every);
    return at_.servers > 0 ? through_servers() : by_allreduce();
  }

 private:
  double passes(double count) const { return count * weights_ * costs_.pass_seconds; }
  double on_the_link(double bytes) const { return bytes / network_.bytes_per_second; }
  double in_lockstep(double bytes) const {
    const bool all_to_all = at_.servers == 0 && hosts_ > 2 && !costs_.on_gpu;
    return on_the_link(bytes) / (!network_.on_sockets ? 1 : all_to_all ? kSocketShareAllToAll : kSocketShareInLockstep);
  }
  double through_sockets(double bytes) const { return network_.on_sockets ? bytes * kSocketSecondsPerByte : 0; }
  double computation() const { return step_.gradients + step_.uneven_steps; }

  double ready_at(std::int64_t offset) const {
    const auto& finished = costs_.step.finished_from;
    const auto parts = std::ranges::count_if(finished, [&](std::int64_t from) { return from > offset; });
    return at_.push_every > 1
               ? 1
               : std::min(1.0, (static_cast<double>(parts) + 0.5) / static_cast<double>(finished.size()));
  }

  bool sends_factors(const StepProfile::DenseLayer& layer) const {
    return at_.servers == 0 && at_.push_every == 1 && hosts_ > 1 &&
           at_.batch * at_.workers <= static_cast<double>(layer.largest_batch);
  }

  /// In the order in which they are ready.
  std::vector<Parcel> parcels() const {
    std::vector<Parcel> parcels;
    std::vector<Range> factored;
    for (const auto& layer : costs_.step.dense_layers) {
      if (!sends_factors(layer)) continue;
      const auto widths = static_cast<double>(layer.height + layer.width);
      parcels.push_back({ready_at(layer.offset), per_host_ * at_.batch * widths * kBytesPerWeight, true});
      factored.insert(factored.begin(), {layer.offset, layer.offset + layer.height * layer.width});
    }
    const bool by_nccl = costs_.on_gpu && at_.servers == 0;
    const int owners = by_nccl ? 1 : at_.servers > 0 ? at_.servers : at_.workers;
    const std::int64_t smallest = by_nccl ? kSmallestGpuBucket : TableSettings{}.smallest_bucket;
    for (const Bucket& bucket : stripe_around(factored, costs_.step.weights, owners, smallest, kMaxElements))
      parcels.push_back({ready_at(bucket.range.begin), static_cast<double>(bucket.range.size()) * kBytesPerWeight});
    std::ranges::stable_sort(parcels, {}, &Parcel::ready);
    return parcels;
  }

  /// A step ends when both the worker and the network are done. `latency` is a part of `network_done`.
  Prediction after(double network_done, double latency) {
    const double worker_done = computation() + (at_.push_every == 1 ? step_.copying + step_.update : 0);
    const double exposed = std::max(0.0, network_done - worker_done) / at_.push_every;
    step_.latency = std::min(exposed, latency / at_.push_every);
    step_.bandwidth = exposed - step_.latency;
    step_.copying /= at_.push_every;
    return step_;
  }

  // Each host multiplies the factors of all, in place of its own product in backward, and updates those layers whole.
  void add_updates() {
    double sharded = 1;
    double share_of_work = 0;
    for (const auto& layer : costs_.step.dense_layers) {
      if (!sends_factors(layer)) continue;
      sharded -= static_cast<double>(layer.height * layer.width) / weights_;
      share_of_work += layer.share_of_work;
    }
    const double sums = passes(kOptimizerPasses + per_host_ + hosts_ - 1) / at_.workers;
    const double relaying = passes(per_host_ + 2) * (hosts_ - 1) / hosts_ / per_host_;
    step_.update = sharded * (sums + relaying) / at_.push_every + (1 - sharded) * passes(kOptimizerPasses) / per_host_ +
                   hosts_ * share_of_work * step_.gradients;
    if (at_.push_every > 1) step_.update += passes(kOptimizerPasses + 2);
    step_.gradients *= 1 - share_of_work;
  }

  // A host sends its gradients and its owners' weights down the same link. NCCL's trees pay latency by their depth,
  // while each of our owners has a message for every other host.
  Prediction by_allreduce() {
    if (!costs_.on_gpu) add_updates();
    if (hosts_ == 1) return step_;

    const double messages = (costs_.on_gpu ? 2 * std::log2(hosts_) : 2 * (hosts_ - 1)) * network_.latency_seconds;
    const double round_trip = 2 * kLatenciesPerDelivery * network_.latency_seconds;
    double done = 0;
    double latency = 0;  // since the link was last idle
    for (const Parcel& parcel : parcels()) {
      const double bytes = parcel.bytes * (hosts_ - 1) * (parcel.is_factors ? 1 : 2 / hosts_);
      const double ready = parcel.ready * computation();
      latency = (ready > done ? 0 : latency) + messages;
      done = std::max(done, ready) + in_lockstep(bytes) + messages;
      if (!costs_.on_gpu) step_.copying += through_sockets(2 * bytes) / per_host_;
    }
    return after(done + round_trip, latency + round_trip);
  }

  // Each bucket passes three stages in turn: to the servers, through their update, and back.
  Prediction through_servers() {
    const double messages = std::max<double>(hosts_, at_.servers / per_host_) * network_.latency_seconds;
    double pushed = 0;
    double updated = 0;
    double pulled = 0;
    for (const Parcel& parcel : parcels()) {
      const double crossing = in_lockstep(parcel.bytes * std::max(1.0, hosts_ / at_.servers)) + messages;
      const double share = parcel.bytes / kBytesPerWeight / weights_ / at_.servers;
      pushed = std::max(pushed, parcel.ready * computation()) + crossing;
      updated = std::max(updated, pushed) + share * passes(kOptimizerPasses + hosts_);
      pulled = std::max(pulled, updated) + crossing;
      step_.copying += through_sockets(2 * parcel.bytes) / per_host_;
    }
    const double round_trip = 2 * kLatenciesPerDelivery * network_.latency_seconds;
    return after(pulled + round_trip, 2 * messages + round_trip);
  }

  // Nothing overlaps within a worker, and a server attends to one worker at a time. A step is one push of each.
  Prediction at_own_pace() {
    const double bytes = weights_ * kBytesPerWeight;
    step_.update = passes(kOptimizerPasses + 2);
    step_.latency = 2 * kLatenciesPerDelivery * network_.latency_seconds;
    const double shard = bytes / at_.servers;
    // So much of an answer leaves while the server takes the next push.
    const double buffered = network_.on_sockets ? std::min(kMostBufferedShare * shard, kSocketBufferBytes) : 0;
    const double service = on_the_link(2 * shard - buffered) + passes(kOptimizerPasses) / at_.servers + step_.latency;
    const double own = step_.seconds();
    step_.bandwidth = std::max({2 * on_the_link(bytes), service - step_.latency, at_.workers * service - own,
                                per_host_ * on_the_link(bytes) - own});
    return step_;
  }

  const Costs& costs_;
  const Network& network_;
  const Arrangement& at_;
  double hosts_;
  double per_host_;
  double weights_;
  Prediction step_;
};

}  // namespace

std::string Arrangement::options() const {
  return fmt::format("--sync {}{}{}", to_string(mode), servers > 0 ? fmt::format(" --servers {}", servers) : "",
                     push_every > 1 ? fmt::format(" --push-every {}", push_every) : "");
}

Arrangement arrangement_of(const report::RunRecord& run) {
  const auto& workers = run.summary->workers;
  const auto count = static_cast<int>(workers.size());
  const auto servers = static_cast<int>(run.summary->servers.size());
  return {count, static_cast<int>(std::ranges::count(workers, workers.front().host, &report::RankRecord::host)),
          static_cast<double>(run.summary->global_batch) / count, choose_sync_mode(std::nullopt, servers), servers};
}

Costs calibrate(const report::RunRecord& run) {
  if (!run.summary) refuse("{}: the run has not finished; one of 50 steps is enough", run.name);
  const report::RunSummary& summary = *run.summary;
  if (!summary.step) refuse("{}: the cost model covers nets, and this is another kind of model", run.name);
  if (summary.sync_rule != "allreduce" && summary.sync_rule != "bsp")
    refuse("{}: ran as {}; calibrate on plain allreduce or bsp", run.name, summary.sync_rule);
  if (!(summary.gradient_seconds > 0) || summary.steps <= summary.resumed_at)
    refuse("{}: its last job took too few steps to time; take 50", run.name);

  Arrangement arrangement = arrangement_of(run);
  arrangement.batch = std::ceil(arrangement.batch);  // the first worker's
  const auto steps = static_cast<double>(summary.steps - summary.resumed_at);
  Costs costs{.step = *summary.step,
              .gradient_seconds = summary.gradient_seconds / arrangement.batch,
              .input_seconds = summary.mean_seconds_in("input") / steps / arrangement.batch,
              .unevenness = summary.gradient_deviation / summary.gradient_seconds,
              .on_gpu = !summary.device.starts_with("cpu")};

  // The model is linear in both costs, so they follow from what it makes of the run's own layout.
  const auto own_step = [&] { return predict(costs, {.bytes_per_second = HUGE_VAL}, arrangement); };
  costs.gradient_seconds *= summary.gradient_seconds / own_step().gradients;
  const double products = own_step().update;
  costs.pass_seconds = 1;
  double passes = own_step().update - products;
  double updating = summary.mean_seconds_in("update") / steps - products;
  if (arrangement.servers > 0) {
    passes = static_cast<double>(costs.step.weights) * (kOptimizerPasses + arrangement.workers);
    for (const report::RankRecord& server : summary.servers) updating += server.seconds_in("update") / steps;
  }
  costs.pass_seconds = std::max(passes > 0 ? updating / passes : 0, kLeastPassSeconds);
  return costs;
}

Prediction predict(const Costs& costs, const Network& network, const Arrangement& arrangement) {
  return Model(costs, network, arrangement).predict();
}

}  // namespace windlass::sweep
