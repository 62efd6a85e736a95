// The model against closed forms. bench/cost_model.py holds it against real runs.

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <numbers>

#include "sweep/recommendation.hpp"

namespace windlass::sweep {
namespace {

constexpr std::int64_t kWeights = 25'000'000;
constexpr double kBytes = 4.0 * kWeights;
constexpr Network kGigabit{125e6};

/// A step of a second for a batch of one, whose gradients are all ready after this many twentieths of it.
Costs costs_ready_after(int parts) {
  Costs costs{.step = {kWeights, std::vector<std::int64_t>(20)}, .gradient_seconds = 1};
  std::fill_n(costs.step.finished_from.begin(), parts, kWeights);
  return costs;
}

TEST(CostModel, AllreduceSendsTheBytesOfARingAndHidesWhatItCan) {
  for (const int hosts : {2, 8, 64}) {
    const double transfer = 2 * kBytes * (hosts - 1) / hosts / kGigabit.bytes_per_second;
    const Arrangement arrangement{.workers = 4 * hosts, .workers_per_host = 4};
    EXPECT_NEAR(predict(costs_ready_after(20), kGigabit, arrangement).seconds(), 1 + transfer, 1e-6);
    EXPECT_NEAR(predict(costs_ready_after(10), kGigabit, arrangement).seconds(), 0.525 + transfer, 1e-6);
    EXPECT_DOUBLE_EQ(predict(costs_ready_after(10), {100 * 125e6}, arrangement).seconds(), 1);
  }
}

TEST(CostModel, AServersLinkCarriesEveryHostsShare) {
  const auto seconds = [](SyncMode mode, int servers) {
    return predict(costs_ready_after(20), kGigabit, {.workers = 16, .mode = mode, .servers = servers}).seconds();
  };
  const double model = kBytes / kGigabit.bytes_per_second;
  EXPECT_NEAR(seconds(SyncMode::bsp, 2), 1 + 8 * model, 0.5 * model);
  EXPECT_NEAR(seconds(SyncMode::bsp, 16), 1 + model, 0.1 * model);
  EXPECT_NEAR(seconds(SyncMode::asp, 2), 16 * model, 1e-6);
}

TEST(CostModel, TheSlowestWorkerSetsThePace) {
  Costs costs = costs_ready_after(0);
  costs.unevenness = 0.1;
  // The expected maxima of so many standard normal variables.
  for (const auto& [workers, maximum] :
       {std::pair{1, 0.0}, {2, std::numbers::inv_sqrtpi}, {10, 1.5388}, {100, 2.5076}, {1000, 3.2414}})
    EXPECT_NEAR(predict(costs, {}, {workers, workers}).uneven_steps, 0.1 * maximum, 0.005 * maximum) << workers;
}

TEST(CostModel, FactorsStandInUpToTheirBatch) {
  Costs costs = costs_ready_after(20);
  costs.step.dense_layers = {{.offset = 0, .height = 5000, .width = 5000, .largest_batch = 4}};
  EXPECT_LT(predict(costs, kGigabit, {.workers = 4}).bandwidth, 0.01);
  EXPECT_GT(predict(costs, kGigabit, {.workers = 5}).bandwidth, 1);
}

TEST(Recommendation, TakesServersOnlyWhereTheyPayAndSaysWhatChangesTheResult) {
  Costs costs = costs_ready_after(20);
  const Network fast{1000 * 125e6, 1e-6};
  const Forecast easy = recommend(costs, fast, {.workers = 64});
  EXPECT_EQ(easy.arrangement.options(), "--sync allreduce");
  EXPECT_EQ(easy.bottleneck(), "computation");
  EXPECT_FALSE(inexact_alternative(costs, fast, easy));

  const Network slow{12.5e6};
  EXPECT_EQ(recommend(costs, slow, {.workers = 64}).arrangement.servers, 0);
  costs.on_gpu = true;  // beside which the servers' nodes are cheap
  const Forecast hard = recommend(costs, slow, {.workers = 64});
  EXPECT_EQ(hard.arrangement.options(), "--sync bsp --servers 64");
  EXPECT_EQ(hard.bottleneck(), "bandwidth");
  const auto alternative = inexact_alternative(costs, slow, hard);
  ASSERT_TRUE(alternative);
  EXPECT_EQ(alternative->arrangement.options(), "--sync allreduce --push-every 64");
}

RC_GTEST_PROP(CostModel, NoLayoutBeatsTheIdealOrGainsByASlowerLink, ()) {
  Costs costs = costs_ready_after(*rc::gen::inRange(0, 21));
  costs.step.weights = *rc::gen::inRange<std::int64_t>(1, kWeights);
  costs.unevenness = 0.01 * *rc::gen::inRange(0, 20);
  costs.on_gpu = *rc::gen::arbitrary<bool>();
  Arrangement arrangement{*rc::gen::inRange(1, 1025), *rc::gen::inRange(1, 9), 1,
                          *rc::gen::element(SyncMode::allreduce, SyncMode::bsp, SyncMode::ssp)};
  if (arrangement.mode != SyncMode::allreduce) arrangement.servers = *rc::gen::inRange(1, 65);
  const Network link{1e7 * *rc::gen::inRange(1, 1000), 1e-6 * *rc::gen::inRange(0, 100), *rc::gen::arbitrary<bool>()};
  const Forecast usual = forecast(costs, link, arrangement);
  RC_ASSERT(usual.efficiency > 0 && usual.efficiency <= 1 + 1e-9);
  for (const Network slower : {Network{link.bytes_per_second / 2, link.latency_seconds, link.on_sockets},
                               Network{link.bytes_per_second, link.latency_seconds * 2, link.on_sockets}})
    RC_ASSERT(forecast(costs, slower, arrangement).efficiency <= usual.efficiency + 1e-9);
}

}  // namespace
}  // namespace windlass::sweep
