#include "sweep/recommendation.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace windlass::sweep {
namespace {

constexpr double kGainForMoreServers = 1.1;
constexpr double kCpuNodesInAGpuNode = 4;  // by price
constexpr double kGainForAnotherResult = 1.2;
constexpr double kGoodEfficiency = 0.85;
constexpr double kLeastShareToName = 0.03;
constexpr int kMostLocalSteps = 64;

Arrangement by_allreduce(Arrangement arrangement) {
  arrangement.mode = SyncMode::allreduce;
  arrangement.servers = 0;
  return arrangement;
}

/// The efficiency, less what the servers' nodes cost.
double worth(const Forecast& forecast, const Costs& costs) {
  const double workers = forecast.arrangement.worker_hosts() * (costs.on_gpu ? kCpuNodesInAGpuNode : 1);
  return forecast.efficiency * workers / (workers + forecast.arrangement.servers);
}

Forecast best_with_servers(const Costs& costs, const Network& network, Forecast best, SyncMode mode) {
  Arrangement arrangement = best.arrangement;
  arrangement.mode = mode;
  const int most = mode == SyncMode::bsp ? arrangement.worker_hosts() : arrangement.workers;
  for (arrangement.servers = 1; arrangement.servers <= most; arrangement.servers *= 2) {
    const Forecast other = forecast(costs, network, arrangement);
    if (worth(other, costs) > kGainForMoreServers * worth(best, costs)) best = other;
  }
  return best;
}

}  // namespace

std::string Forecast::bottleneck() const {
  const bool at_servers = arrangement.servers > 0 && arrangement.servers < arrangement.worker_hosts();
  const auto [seconds, cause] = std::ranges::max(std::to_array<std::pair<double, const char*>>({
                                                     {kLeastShareToName * step.seconds(), "computation"},
                                                     {step.input, "input"},
                                                     {step.update, "the update"},
                                                     {step.uneven_steps, "uneven steps"},
                                                     {step.bandwidth, at_servers ? "the servers' links" : "bandwidth"},
                                                     {step.latency, "latency"},
                                                     {step.copying, "copying through sockets"},
                                                 }),
                                                 {}, &std::pair<double, const char*>::first);
  return cause;
}

Forecast forecast(const Costs& costs, const Network& network, const Arrangement& arrangement) {
  const Prediction step = predict(costs, network, arrangement);
  const double shares = arrangement.is_strong_scaling ? arrangement.workers : 1;
  const Prediction alone =
      predict(costs, network, {.batch = shares > 1 ? std::round(arrangement.batch * shares) : arrangement.batch});
  return {arrangement, step, alone.seconds() / shares / step.seconds()};
}

Forecast recommend(const Costs& costs, const Network& network, const Arrangement& arrangement) {
  const Forecast allreduce = forecast(costs, network, by_allreduce(arrangement));
  return arrangement.worker_hosts() > 1 ? best_with_servers(costs, network, allreduce, SyncMode::bsp) : allreduce;
}

std::optional<Forecast> inexact_alternative(const Costs& costs, const Network& network, const Forecast& exact) {
  if (exact.efficiency >= kGoodEfficiency || exact.arrangement.worker_hosts() == 1) return std::nullopt;
  Forecast best = exact;
  Arrangement local = by_allreduce(exact.arrangement);
  for (local.push_every = 2; local.push_every <= kMostLocalSteps && best.efficiency < kGoodEfficiency;
       local.push_every *= 2) {
    if (const Forecast other = forecast(costs, network, local); other.efficiency > best.efficiency) best = other;
  }
  local.push_every = 1;
  const Forecast stale = best_with_servers(costs, network, forecast(costs, network, local), SyncMode::ssp);
  if (worth(stale, costs) > kGainForMoreServers * worth(best, costs)) best = stale;
  return best.efficiency > kGainForAnotherResult * exact.efficiency ? std::optional(best) : std::nullopt;
}

}  // namespace windlass::sweep
