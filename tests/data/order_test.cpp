#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/range.hpp"
#include "data/schedule.hpp"
#include "generators.hpp"
#include "helpers.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;

constexpr std::int64_t kMiB = 1 << 20;

Sharding any_sharding() { return *rc::gen::element(Sharding::shuffle, Sharding::round_robin); }

Numbers stream(const SampleOrder& order, std::int64_t first, std::int64_t count) {
  auto samples = count_to(count);
  for (auto& sample : samples) sample = order(first + sample);
  return samples;
}

void add_positions(Share share, Numbers& positions) {
  for (std::int64_t i = 0; i < share.count; ++i) positions.push_back(share.first + i * share.stride);
}

RC_GTEST_PROP(Order, EveryEpochHoldsEverySampleOnce, (std::uint64_t seed)) {
  const auto samples = between(1, 1000);
  const SampleOrder order(any_sharding(), samples, {between(1, 40), between(1, 20)}, seed);
  RC_ASSERT(sorted(stream(order, between(0, 1'000'000'000) * samples, samples)) == count_to(samples));
}

TEST(Order, EverySmallBlockingGivesAPermutation) {
  for (std::int64_t samples = 1; samples <= 40; ++samples) {
    for (std::int64_t rows = 1; rows <= 7; ++rows) {
      for (std::int64_t window = 1; window <= 5; ++window) {
        const SampleOrder order(Sharding::shuffle, samples, {rows, window}, 1);
        ASSERT_EQ(sorted(stream(order, 0, samples)), count_to(samples)) << rows << " " << window;
      }
    }
  }
}

RC_GTEST_PROP(Order, AnyNumberOfWorkersSplitsTheSameStepWithoutGapOrOverlap, (std::uint64_t seed)) {
  const Synthetic data(between(1, 300));
  const auto sharding = any_sharding();
  const auto global_batch = between(1, 70);
  const auto workers = static_cast<int>(between(1, 12));
  const auto step = between(0, 1'000'000'000);
  const auto alone = Schedule::training(data, sharding, seed, global_batch);
  Numbers positions;
  for (int index = 0; index < workers; ++index) {
    const auto schedule = Schedule::training(data, sharding, seed, global_batch, {index, workers});
    RC_ASSERT(schedule.share(step).count == even_part(global_batch, workers, index).size());
    RC_ASSERT(stream(schedule.order(), step, 10) == stream(alone.order(), step, 10));
    add_positions(schedule.share(step), positions);
  }
  for (auto& position : positions) position -= step * global_batch;
  RC_ASSERT((sharding == Sharding::shuffle ? positions : sorted(positions)) == count_to(global_batch));
}

RC_GTEST_PROP(Order, EvaluationVisitsEverySampleOnceInFileOrder, ()) {
  const Synthetic data(between(1, 300));
  const auto batch = between(1, 40);
  const auto workers = static_cast<int>(between(1, 12));
  const auto steps = Schedule::evaluation(data, batch, {0, workers}).steps();
  Numbers positions;
  for (std::int64_t step = 0; step < steps; ++step) {
    for (int index = 0; index < workers; ++index) {
      const auto schedule = Schedule::evaluation(data, batch, {index, workers});
      const auto share = schedule.share(step);
      RC_ASSERT(schedule.steps() == steps);
      RC_ASSERT(share.count == std::min(batch, data.size() - std::ssize(positions)));
      RC_ASSERT(share.count <= schedule.largest_batch());
      add_positions(share, positions);
    }
  }
  RC_ASSERT(positions == count_to(data.size()));
}

RC_GTEST_PROP(Order, AWindowIsBoundedAndHasManyBlocks, ()) {
  const auto any_size = [](int bits) { return between(1, std::int64_t{1} << between(0, bits)); };
  const auto samples = any_size(30);
  const auto sample_bytes = any_size(20);
  const auto [rows, window] = choose_blocking(samples, sample_bytes, between(0, 1) * any_size(30));
  const bool is_small = samples * sample_bytes <= kWindowBytes;
  RC_ASSERT(rows >= 1);
  RC_ASSERT(window >= std::min<std::int64_t>(30, ceil_div(samples, rows)));
  RC_ASSERT(is_small || rows == 1 || window * rows * sample_bytes <= kWindowBytes);
}

TEST(Order, RoundRobinIsCaffesOrder) {
  const auto schedule = Schedule::training(Synthetic(10), Sharding::round_robin, 5, 8, {1, 3});
  Numbers samples;
  add_positions(schedule.share(0), samples);
  add_positions(schedule.share(1), samples);
  for (auto& sample : samples) sample = schedule.order()(sample);
  EXPECT_THAT(samples, ElementsAre(1, 4, 7, 9, 2, 5));
}

TEST(Order, EpochsAndSeedsDifferAndRerunsMatch) {
  for (const Blocking blocking : {Blocking{1, 1000}, Blocking{10, 8}}) {
    const auto epoch = [&](std::uint64_t seed, int number) {
      return stream(SampleOrder(Sharding::shuffle, 1000, blocking, seed), number * 1000, 1000);
    };
    EXPECT_EQ(epoch(1, 1), epoch(1, 1));
    EXPECT_EQ((std::set{epoch(1, 0), epoch(1, 1), epoch(1, 2), epoch(2, 0), epoch(2, 1)}).size(), 5);
  }
}

TEST(Order, AllOrdersOfAFewSamplesAreEquallyLikely) {
  const SampleOrder order(Sharding::shuffle, 4, {1, 4}, 1);
  std::map<Numbers, int> counts;
  for (int epoch = 0; epoch < 24'000; ++epoch) ++counts[stream(order, epoch * 4, 4)];
  double chi_squared = 0;
  for (const auto& [samples, count] : counts) chi_squared += (count - 1000.0) * (count - 1000.0) / 1000;
  EXPECT_EQ(counts.size(), 24);
  EXPECT_LT(chi_squared, 50);  // the 99.9th percentile for 23 degrees of freedom
}

TEST(Order, AnySampleFollowsAnyOtherEquallyOften) {
  constexpr int kSamples = 40;
  constexpr int kPairs = kSamples * (kSamples - 1);
  const SampleOrder order(Sharding::shuffle, kSamples, {1, kSamples}, 1);
  std::map<Numbers, int> counts;
  for (int epoch = 0; epoch < 50 * kPairs; ++epoch) ++counts[stream(order, epoch * kSamples, 2)];
  double chi_squared = 0;
  for (const auto& [pair, count] : counts) chi_squared += (count - 50.0) * (count - 50.0) / 50;
  EXPECT_EQ(counts.size(), kPairs);
  EXPECT_LT(chi_squared, 1740);  // the 99.9th percentile for 1,559 degrees of freedom
}

TEST(Order, ATerabyteSortedByLabelIsMixedFromTheStart) {
  constexpr std::int64_t kSamples = 5'000'000'000;
  const SampleOrder order(Sharding::shuffle, kSamples, choose_blocking(kSamples, 200, 0), 1);
  std::array<int, 10> counts{};
  for (const auto sample : stream(order, 0, 10'000)) ++counts.at(sample * 10 / kSamples);
  for (const int count : counts) EXPECT_NEAR(count, 1000, 120);  // four standard deviations
}

// A stored run continues from a position in the stream. If these values change, it repeats and skips samples.
TEST(Order, NeverChanges) {
  EXPECT_THAT(stream(SampleOrder(Sharding::shuffle, 10, {1, 10}, 1), 0, 20),
              ElementsAre(0, 4, 8, 9, 6, 5, 1, 2, 3, 7, 7, 3, 2, 1, 0, 9, 8, 6, 5, 4));
  EXPECT_THAT(stream(SampleOrder(Sharding::shuffle, 60'000, {332, 181}, 1), 60'000, 6),
              ElementsAre(20141, 9270, 18443, 19458, 43905, 8802));
  EXPECT_THAT(stream(SampleOrder(Sharding::shuffle, 23, {2, 4}, 7), 23, 23),
              ElementsAre(16, 11, 17, 10, 21, 6, 20, 7, 15, 1, 0, 5, 14, 8, 4, 9, 13, 3, 2, 12, 18, 19, 22));
  EXPECT_THAT(stream(SampleOrder(Sharding::shuffle, 5'000'000'003, {1000, 512}, 1), 12'345'678'901, 3),
              ElementsAre(1962875862, 3022712967, 1949837920));

  EXPECT_EQ(choose_blocking(60'000, 788, 0), (Blocking{332, 181}));        // small: all in one window
  EXPECT_EQ(choose_blocking(60'000, 788, 100), (Blocking{100, 64}));       // chunked
  EXPECT_EQ(choose_blocking(60'000, 788, 1), (Blocking{14, 214}));         // tiny chunks are merged
  EXPECT_EQ(choose_blocking(10'000'000, 1024, 0), (Blocking{256, 2048}));  // large
  EXPECT_EQ(choose_blocking(100'000, kMiB, 64), (Blocking{16, 32}));       // huge chunks are split
  EXPECT_EQ(choose_blocking(100'000, kMiB, 0), (Blocking{1, 100'000}));    // large samples need no blocks
}

}  // namespace
}  // namespace windlass::testing
