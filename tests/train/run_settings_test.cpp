#include "train/run_settings.hpp"

#include <gmock/gmock.h>
#include <rapidcheck.h>

namespace windlass {
namespace {

TrainOptions with_solver() {
  TrainOptions options;
  options.solver = "solver.prototxt";
  return options;
}

TEST(RunSettings, MicroBatchesCoverTheShareWithinTheLimitInAtMostTwoSizes) {
  EXPECT_TRUE(rc::check([] {
    const auto share = *rc::gen::inRange<std::int64_t>(0, 300);
    const auto limit = *rc::gen::inRange<std::int64_t>(1, 50);
    const auto parts = cut_into_micro_batches(share, *rc::gen::inRange(1, 9), limit);
    std::int64_t next = 0;
    for (const Range part : parts) {
      RC_ASSERT(part.begin == next && !part.empty() && part.size() <= limit);
      RC_ASSERT(part.size() == parts.front().size() || part.size() == parts.front().size() - 1);
      next = part.end;
    }
    RC_ASSERT(next == share);
  }));
}

TEST(RunSettings, IterSizeGivesCaffesBatches) {
  EXPECT_THAT(cut_into_micro_batches(24, 3, std::nullopt),
              ::testing::ElementsAre(Range{0, 8}, Range{8, 16}, Range{16, 24}));
}

TEST(RunSettings, TheNextStopIsTheFirstStepThatIsDueOrTheEnd) {
  EXPECT_TRUE(rc::check([] {
    const RunSettings run{
        .steps = 100, .global_batch = *rc::gen::inRange(1, 40), .epoch_samples = *rc::gen::inRange(1, 400)};
    const Interval interval{.steps = *rc::gen::inRange(0, 30), .each_epoch = *rc::gen::arbitrary<bool>()};
    const int done = *rc::gen::inRange(0, 100);
    int expected = done + 1;
    while (expected < 100 && !run.due(interval, expected)) ++expected;
    RC_ASSERT(run.next(interval, done) == expected);
  }));
}

TEST(RunSettings, AnEpochEndsWithTheStepThatTakesItsLastSample) {
  EXPECT_TRUE(rc::check([] {
    const RunSettings run{.global_batch = *rc::gen::inRange(1, 40), .epoch_samples = *rc::gen::inRange(1, 40)};
    const int step = *rc::gen::inRange(0, 100);
    bool takes_last = false;
    for (int i = 0; i < run.global_batch; ++i) {
      takes_last |= (step * run.global_batch + i) % run.epoch_samples == run.epoch_samples - 1;
    }
    RC_ASSERT(run.due({.each_epoch = true}, step + 1) == takes_last);
  }));
}

TEST(RunSettings, EpochsRoundUpToWholeStepsAndSetTheSchedulesEnd) {
  TrainOptions options = with_solver();
  options.epochs = 1.1;  // times 100 is a little over 110 in floating point
  EXPECT_EQ(choose_run_settings(options, {.max_iter = 5}, {.net_batch = 10, .samples = 100}).steps, 11);
  const RunSettings run =
      choose_run_settings(options, {.max_iter = 5}, {.net_batch = 10, .samples = 100, .workers = 2});
  EXPECT_EQ(run.steps, 6);
  EXPECT_EQ(run.optimizer.schedule.total_steps, 6);
}

TEST(RunSettings, AnotherRuleKeepsTheSolversScheduleAndDecayButNotItsRateOrMomentum) {
  const Solver solver{.optimizer = {.schedule = {.policy = RatePolicy::inv, .base_rate = 0.5},
                                    .momentum = 0.8F,
                                    .weight_decay = 0.25F}};
  TrainOptions options = with_solver();
  options.optimizer = UpdateRule::sgd;
  EXPECT_EQ(choose_optimizer(options, solver).momentum, 0.8F);
  EXPECT_EQ(choose_optimizer(options, solver).schedule.base_rate, 0.5);

  options.optimizer = UpdateRule::rmsprop;
  const OptimizerSettings changed = choose_optimizer(options, solver);
  EXPECT_EQ(changed.momentum, 0);
  EXPECT_EQ(changed.schedule.base_rate, 1e-3);
  EXPECT_EQ(changed.schedule.policy, RatePolicy::inv);
  EXPECT_EQ(changed.weight_decay, 0.25F);
}

}  // namespace
}  // namespace windlass
