#include "optim/optimizer.hpp"

#include <gmock/gmock.h>
#include <omp.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <limits>
#include <thread>

#include "base/random.hpp"
#include "optim/reference_solver.hpp"

namespace windlass {
namespace {

using testing::kAllRules;

std::vector<float> noise(std::int64_t count, std::uint64_t seed) {
  std::vector<float> values(count);
  for (std::uint32_t i = 0; i < values.size(); ++i) values[i] = RandomKey{}.fork(seed).unit(i) - 0.5F;
  return values;
}

OptimizerSettings settings_for(UpdateRule rule) {
  return {.rule = rule, .momentum = 0.9F, .momentum2 = 0.95F, .rms_decay = 0.8F, .delta = 1e-3F, .weight_decay = 0.1F};
}

std::vector<Segment> mixed_segments() { return {{{0, 7}, 2, 0}, {{7, 40}, 0, 1}, {{90, 1001}, 0.5F, 3}}; }

TEST(Optimizer, FollowsCaffesFormulas) {
  constexpr std::int64_t kCount = 1500;
  for (const auto rule : kAllRules) {
    for (const bool l1_decay : {false, true}) {
      auto settings = settings_for(rule);
      settings.l1_decay = l1_decay;
      auto weights = noise(kCount, 0);
      weights[100] = 0;
      testing::ReferenceSolver reference(settings, mixed_segments(), weights);
      Optimizer optimizer(rule, mixed_segments(), {0, kCount});
      for (int step = 0; step < 5; ++step) {
        const auto gradients = noise(kCount, step + 1);
        optimizer.apply(step_scalars(settings, step), {0, kCount}, weights.data(), std::array{gradients.data()});
        reference.step({gradients.begin(), gradients.end()}, settings.schedule.base_rate);
      }
      EXPECT_LT(reference.relative_error(weights), 1e-4) << "rule " << static_cast<int>(rule) << ", L1 " << l1_decay;
    }
  }
}

RC_GTEST_PROP(Optimizer, GivesTheSameBitsHoweverTheWorkIsCut, ()) {
  const auto rule = *rc::gen::elementOf(kAllRules);
  const auto begin = *rc::gen::inRange<std::int64_t>(0, 50);
  const auto end = begin + *rc::gen::inRange<std::int64_t>(0, 20000);
  auto cuts = *rc::gen::container<std::vector<std::int64_t>>(5, rc::gen::inRange(begin, end + 1));
  cuts.insert(cuts.end(), {begin, end});
  std::ranges::sort(cuts);
  std::vector<std::vector<float>> sources(*rc::gen::element(1, 2, 3, 7));
  std::vector<float> sum(end);
  for (std::size_t source = 0; source < sources.size(); ++source) {
    sources[source] = noise(end, source + 1);
    std::ranges::transform(sum, sources[source], sum.begin(), std::plus{});
  }

  auto whole = noise(end, 0);
  auto pieced = whole;
  Optimizer at_once(rule, mixed_segments(), {0, end});
  Optimizer in_pieces(rule, mixed_segments(), {begin, end});
  for (int step = 0; step < 2; ++step) {
    const auto scalars = step_scalars(settings_for(rule), step);
    at_once.apply(scalars, {begin, end}, whole.data() + begin, std::array<const float*, 1>{sum.data() + begin});
    std::vector<std::jthread> threads;
    for (std::size_t i = 1; i < cuts.size(); ++i) {
      threads.emplace_back([&, part = Range{cuts[i - 1], cuts[i]}] {
        std::vector<const float*> starts(sources.size());
        std::ranges::transform(sources, starts.begin(), [&](const auto& source) { return source.data() + part.begin; });
        in_pieces.apply(scalars, part, pieced.data() + part.begin, starts);
      });
    }
  }
  RC_ASSERT(std::ranges::equal(whole, pieced));
}

TEST(Optimizer, ThreadsChangeNoBit) {
  constexpr std::int64_t kCount = 100003;
  const auto first = noise(kCount, 1);
  const auto second = noise(kCount, 2);
  const auto run_on = [&](int threads) {
    omp_set_num_threads(threads);
    auto weights = noise(kCount, 0);
    Optimizer(UpdateRule::adam, mixed_segments(), {0, kCount})
        .apply(step_scalars(settings_for(UpdateRule::adam), 0), {0, kCount}, weights.data(),
               std::array{first.data(), second.data()});
    return std::pair(squared_norm(weights), weights);
  };
  EXPECT_TRUE(run_on(3) == run_on(1));
}

TEST(Optimizer, FlushesDenormalsOnlyWhileItRuns) {
#ifndef __x86_64__
  GTEST_SKIP() << "only x86 is slow with denormals";
#endif
  const volatile float denormal = std::numeric_limits<float>::min() / 4;
  const float gradient = denormal;
  float weight = 0;
  Optimizer(UpdateRule::sgd, {}, {0, 1}).apply({.rate = 1}, {0, 1}, &weight, std::array{&gradient});
  EXPECT_EQ(weight, 0);
  EXPECT_GT(denormal * 2, 0);
}

TEST(Optimizer, RejectsAPartOutsideItsRange) {
  std::vector<float> values(8);
  Optimizer optimizer(UpdateRule::sgd, {}, {2, 6});
  EXPECT_THROW(optimizer.apply({}, {4, 8}, values.data(), std::array<const float*, 1>{values.data()}),
               std::logic_error);
}

TEST(GradientSum, AddsFromFirstToLast) {
  const std::vector<float> big(20000, 1e8F);
  const std::vector<float> minus_big(20000, -1e8F);
  const std::vector<float> one(20000, 1);
  std::vector<float> sum(20000);
  sum_gradients(std::array{big.data(), minus_big.data(), one.data()}, sum);
  EXPECT_EQ(sum, one);
  sum_gradients(std::array{one.data(), big.data(), minus_big.data()}, sum);
  EXPECT_THAT(sum, ::testing::Each(0));
  sum_gradients(std::array{big.data()}, sum);
  EXPECT_EQ(sum, big);
}

TEST(Clipping, ScalesOnlyALongGradientAndNeverOverflows) {
  EXPECT_EQ(clipping_scale(squared_norm(std::array{3.0F, -4.0F}), 5), 1);
  EXPECT_EQ(clipping_scale(squared_norm(std::array{3.0F, -4.0F}), 2.5F), 0.5F);
  EXPECT_EQ(clipping_scale(squared_norm({}), 0), 1);
  EXPECT_FLOAT_EQ(clipping_scale(squared_norm(std::vector(10000, 1e30F)), 1), 1e-32F);
}

}  // namespace
}  // namespace windlass
