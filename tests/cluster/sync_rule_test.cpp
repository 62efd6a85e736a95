#include "sync/sync_rule.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <limits>
#include <map>

#include "ps/sequencer.hpp"
#include "windlass/error.hpp"

namespace windlass {
namespace {

void expect_refused(const SyncOptions& options, int servers, const std::string& reason) {
  EXPECT_THAT([&] { choose_sync_rule(options, servers, 4); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(reason)));
}

TEST(SyncRule, RefusesNonsenseWithTheReason) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  expect_refused({.mode = SyncMode::asp}, 0, "--sync asp needs a server");
  expect_refused({.staleness = 2}, 1, "means nothing under --sync bsp");
  expect_refused({.mode = SyncMode::ssp, .staleness = -1}, 1, "choose --sync asp");
  expect_refused({.backup_workers = 1}, 0, "needs every worker");
  expect_refused({.mode = SyncMode::ssp, .backup_workers = 1}, 1, "has no rounds");
  expect_refused({.backup_workers = 4}, 1, "leaves none of the 4 workers");
  expect_refused({.backup_workers = -1}, 1, "is negative");
  expect_refused({.push_every = 0}, 0, "not a positive count");
  expect_refused({.mode = SyncMode::asp, .average = true}, 1, "has no rounds");
  expect_refused({.push_every = 9, .outer_lr = 1}, 0, "add --average");
  expect_refused({.average = true, .outer_lr = 1}, 0, "add --push-every");
  expect_refused({.push_every = 9, .average = true, .outer_lr = kNan}, 0, "not a positive number");
  expect_refused({.push_every = 9, .average = true, .outer_momentum = 1}, 0, "below 1");
}

TEST(SyncRule, FillsInDefaults) {
  EXPECT_TRUE(choose_sync_rule({}, 0, 4).exact());
  EXPECT_TRUE(choose_sync_rule({.push_every = 1}, 2, 4).exact());
  EXPECT_EQ(to_string(choose_sync_rule({.mode = SyncMode::ssp, .push_every = 8}, 1, 4)),
            "ssp, staleness 3, a push every 8 steps");
  EXPECT_EQ(to_string(choose_sync_rule({.push_every_epoch = true, .average = true, .outer_lr = 1}, 0, 4)),
            "allreduce, a push every epoch, model averaging, outer rate 1 and momentum 0.9");
}

RC_GTEST_PROP(Sequencer, BringsAllToRestAfterExactlyTheStepsInAnyOrderOfPushes, ()) {
  const int workers = *rc::gen::inRange(1, 7);
  Pacing pacing{.steps_per_push = *rc::gen::inRange(1, 5)};
  const int kind = *rc::gen::inRange(0, 3);
  if (kind == 1) pacing.pushes_per_round = *rc::gen::inRange(1, workers + 1);
  if (kind == 2) pacing.staleness = *rc::gen::inRange(0, 4);
  Sequencer sequencer(pacing, workers);

  std::int64_t stop = 0;
  std::int64_t applied = 0;
  for (int leg = 0; leg < 3; ++leg) {
    const std::int64_t steps = *rc::gen::inRange(1, 12);
    stop += steps;
    std::map<int, std::int64_t> busy;  // workers and their batches
    for (int worker = 0; worker < workers; ++worker) busy[worker] = std::min(steps, pacing.steps_per_push);
    int resting = 0;
    while (!busy.empty()) {
      const auto [worker, batches] = *rc::gen::elementOf(busy);
      busy.erase(worker);
      for (const Order& order : sequencer.hear(worker, {.batches = batches, .stop = stop, .share = 1.0 / workers})) {
        if (order.kind != Order::Kind::answer) {
          RC_ASSERT(order.worker == worker && resting == 0);
          applied += batches;
        } else if (order.answer.batches > 0) {
          RC_ASSERT(order.answer.steps_done < stop && busy.emplace(order.worker, order.answer.batches).second);
        } else {
          RC_ASSERT(order.answer.steps_done == stop && busy.empty());
          ++resting;
        }
      }
    }
    RC_ASSERT(resting == workers);
    RC_ASSERT(applied == stop * pacing.pushes_per_round.value_or(workers));
  }
}

}  // namespace
}  // namespace windlass
