#include "train/progress.hpp"

#include <gmock/gmock.h>

#include <sstream>

namespace windlass {
namespace {

const Status kHalfway{
    .step = 500, .total_steps = 1000, .epoch = 0.5, .loss = 0.25, .samples_per_second = 12345, .seconds_left = 65};

TEST(Progress, ALogLeavesOutTheUpdatesBetweenRecords) {
  std::ostringstream out;
  const auto progress = make_progress(out, std::nullopt);
  progress->update(kHalfway, false);
  progress->update(kHalfway, true);
  EXPECT_EQ(out.str(), "step 500/1000, epoch 0.50: loss 0.25, 12345 samples/s, 1m05s left\n");
}

TEST(Progress, TheBarNeverWraps) {
  for (int columns = 20; columns < 200; ++columns) {
    std::ostringstream out;
    const auto progress = make_progress(out, columns);
    progress->update(kHalfway, false);
    EXPECT_LE(out.str().find('\033'), columns) << out.str();
  }
}

TEST(Progress, ALineReplacesTheBarWhichThenReturns) {
  std::ostringstream out;
  const auto progress = make_progress(out, 80);
  progress->update(kHalfway, false);
  const std::string bar = out.str();
  progress->say("saved");
  EXPECT_EQ(out.str(), bar + "\r\033[Ksaved\n" + bar);
}

TEST(Progress, DurationsRoundBeforeTheyCarry) {
  EXPECT_EQ(format_duration(0.4), "0s");
  EXPECT_EQ(format_duration(59.6), "1m00s");
  EXPECT_EQ(format_duration(7620), "2h07m");
}

}  // namespace
}  // namespace windlass
