#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cluster/scenarios/scenarios.hpp"
#include "sync/exchange.hpp"

namespace windlass::scenarios {
namespace {

/// One step of plain SGD at a rate of 1, in which weight i starts as `start(i)` and every worker sends `gradient(i)`.
template <typename Start, typename Gradient>
void check_one_step(Cluster& cluster, ExchangeSettings settings, Start start, Gradient gradient, double tolerance) {
  settings.optimizer.schedule.base_rate = 1;
  const auto exchange = make_exchange(cluster, settings, [&](std::span<float> weights) {
    for (std::int64_t i = 0; i < std::ssize(weights); ++i) weights[i] = start(i);
  });
  const bool works = cluster.self().role == Role::worker;
  const auto gradients = exchange->gradients();
  for (std::int64_t i = 0; i < std::ssize(gradients); ++i) gradients[i] = gradient(i);
  if (works) exchange->finish_step();
  exchange->finish();
  if (!works) return;

  const auto weights = exchange->weights();
  const double workers = cluster.layout().count(Role::worker);
  std::int64_t wrong = 0;
  for (std::int64_t i = 0; i < settings.weight_count; ++i) {
    if (!(std::abs(weights[i] - (start(i) - workers * gradient(i))) <= tolerance)) ++wrong;
  }
  require(wrong == 0, fmt::format("{} of {} weights are wrong", wrong, settings.weight_count));
  if (cluster.self().index == 0) fmt::print("checked {} weights\n", settings.weight_count);
}

}  // namespace

void check_large_values_as_bf16(Cluster& cluster) {
  ExchangeSettings settings;
  settings.weight_count = 1001;
  settings.wire.bf16 = true;
  check_one_step(cluster, settings, [](auto) { return 0.0F; }, [](auto) { return 30'000.0F; }, 120'000.0 / 128);
}

void check_over_two_gibibytes(Cluster& cluster) {
  ExchangeSettings settings;
  settings.weight_count = (std::int64_t{1} << 29) + 100'003;
  check_one_step(
      cluster, settings, [](auto i) { return static_cast<float>(i % 1009); },
      [](auto i) { return static_cast<float>(i % 251); }, 0);
}

}  // namespace windlass::scenarios
