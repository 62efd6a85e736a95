// The schemes that give each worker rows of its own.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "data/schedule.hpp"
#include "generators.hpp"
#include "helpers.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;

Numbers taken(const Schedule& schedule, std::int64_t steps) {
  Numbers samples;
  for (std::int64_t step = 0; step < steps; ++step) {
    const Share share = schedule.share(step);
    for (std::int64_t i = 0; i < share.count; ++i)
      samples.push_back(schedule.sample_at(share.first + i * share.stride));
  }
  return samples;
}

// Small sizes, so that there are often more workers than rows, or than samples in a batch.
RC_GTEST_PROP(Sharding, AnEpochLosesNoRowAndEveryBatchIsWhole, (std::uint64_t seed)) {
  const Synthetic data(between(1, std::int64_t{1} << between(0, 8)));
  const auto global_batch = between(1, 30);
  const auto workers = static_cast<int>(between(1, 12));
  for (const auto sharding :
       {Sharding::shuffle, Sharding::round_robin, Sharding::contiguous, Sharding::random, Sharding::overlap}) {
    const auto steps = ceil_div(epoch_samples(sharding, data.size(), global_batch, workers), global_batch);
    std::multiset<std::int64_t> seen;
    for (int index = 0; index < workers; ++index) {
      const auto samples = taken(Schedule::training(data, sharding, seed, global_batch, {index, workers}), steps);
      seen.insert(samples.begin(), samples.end());
    }
    RC_ASSERT(std::ssize(seen) == steps * global_batch);
    RC_ASSERT(std::ranges::equal(std::set(seen.begin(), seen.end()), count_to(data.size())));
  }
}

RC_GTEST_PROP(Sharding, DisjointPartsAreSystemDsCutOfOneOrder, (std::uint64_t seed)) {
  const Synthetic data(between(1, 200));
  const auto workers = static_cast<int>(between(1, 12));
  const auto batch = between(1, 5);
  const auto sharding = *rc::gen::element(Sharding::contiguous, Sharding::random);
  const auto order = taken(Schedule::training(data, sharding, seed, 1), data.size());
  RC_ASSERT((sharding == Sharding::random ? sorted(order) : order) == count_to(data.size()));

  const auto quota = ceil_div(data.size(), std::int64_t{workers});
  for (int index = 0; index < workers && index * quota < data.size(); ++index) {
    const auto size = std::min(quota, data.size() - index * quota);
    const auto samples = taken(Schedule::training(data, sharding, seed, batch * workers, {index, workers}), 2 * quota);
    for (std::size_t i = 0; i < samples.size(); ++i) RC_ASSERT(samples[i] == order[index * quota + i % size]);
  }
}

TEST(Sharding, AFinalPartOfOneRowIsKept) {
  EXPECT_THAT(taken(Schedule::training(Synthetic(10), Sharding::contiguous, 1, 8, {3, 4}), 1), ElementsAre(9, 9));
}

TEST(Sharding, OverlapGivesEachWorkerAllRowsInALastingOrderOfItsOwn) {
  std::set<Numbers> orders{count_to(50)};
  for (int index = 0; index < 3; ++index) {
    const auto samples = taken(Schedule::training(Synthetic(50), Sharding::overlap, 1, 15, {index, 3}), 20);
    const Numbers first(samples.begin(), samples.begin() + 50);
    EXPECT_EQ(sorted(first), count_to(50));
    EXPECT_EQ(Numbers(samples.begin() + 50, samples.end()), first);
    orders.insert(first);
  }
  EXPECT_EQ(orders.size(), 4);
}

TEST(Sharding, RandomFollowsTheSeed) {
  const auto part = [](std::uint64_t seed) {
    return sorted(taken(Schedule::training(Synthetic(50), Sharding::random, seed, 2, {0, 2}), 25));
  };
  EXPECT_EQ(part(1), part(1));
  EXPECT_EQ((std::set{part(1), part(2), count_to(25)}).size(), 3);
}

}  // namespace
}  // namespace windlass::testing
