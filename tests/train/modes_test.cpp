// Every sync mode and sharding scheme through the program.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "program.hpp"

namespace windlass::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Mode {
  std::string name;
  std::string options;
  std::string description;
};

class AnyMode : public Program, public ::testing::WithParamInterface<std::tuple<Mode, const char*>> {};

TEST_P(AnyMode, LearnsAndScoresTheWeightsThatItSaves) {
  const auto& [mode, device] = GetParam();
  use(device);
  if (IsSkipped()) return;
  folder_.write("solver.prototxt", R"(net: "linear.prototxt" max_iter: 60 base_lr: 0.02 momentum: 0.9
    lr_policy: "fixed" display: 7 snapshot: 25 test_interval: 25 test_iter: 99 test_initialization: false)");
  EXPECT_THAT(succeed(3, "train --solver solver.prototxt --global-batch 13 --out run " + mode.options),
              HasSubstr(mode.description));

  const Json result = summary("run");
  EXPECT_GT(result["validation"]["accuracy"], 0.8);
  EXPECT_THAT(recorded("run", "validation", "step"), ElementsAre(25, 50, 60));
  const auto steps = recorded("run", "loss", "step");
  EXPECT_EQ(std::ranges::adjacent_find(steps, std::greater_equal{}), steps.end());
  EXPECT_EQ(steps.back(), 60);

  // Each worker scored a part of the samples with its own copy of the weights.
  const auto score = [&](const std::string& file) {
    const std::string out = succeed(1, "test --net linear.prototxt --weights run/" + file);
    return std::stod(out.substr(out.find("\nloss: ") + 7));
  };
  const auto validations = records("run", "validation");
  EXPECT_NEAR(score("checkpoints/step-00000025/model.caffemodel"), validations.front()["validation"]["loss"], 2e-6);
  EXPECT_NEAR(score("model.caffemodel"), validations.back()["validation"]["loss"], 2e-6);

  int computed = 0;
  for (const Json& rank : result["ranks"]) {
    const int workers = result["workers"];
    computed += int{rank["batches"]} * (13 / workers + (rank["index"] < 13 % workers ? 1 : 0));
  }
  EXPECT_EQ(int{result["samples"]} + int{result["samples_discarded"]}, computed);
  EXPECT_DOUBLE_EQ(result["samples_per_second"], double{result["samples"]} / double{result["seconds"]["training"]});
  const std::vector<int> staleness = result["staleness"];
  EXPECT_EQ(std::reduce(staleness.begin(), staleness.end()), result["pushes_applied"]);
}

INSTANTIATE_TEST_SUITE_P(
    Modes, AnyMode,
    ::testing::Combine(
        ::testing::Values(Mode{"Ssp", "--servers 1 --sync ssp --staleness 2", "ssp, staleness 2"},
                          Mode{"AspByEpoch", "--servers 1 --sync asp --push-every epoch", "asp, a push every epoch"},
                          Mode{"Backup", "--servers 1 --backup-workers 1 --sharding overlap", "bsp, 1 backup worker"},
                          Mode{"LocalSteps", "--push-every 4 --sharding random", "allreduce, a push every 4 steps"},
                          Mode{"OuterStep", "--servers 1 --average --push-every 3 --outer-momentum 0.5",
                               "model averaging, outer rate 0.7 and momentum 0.5"}),
        kEveryDevice),
    [](const auto& test) { return std::get<0>(test.param).name + "_" + std::get<1>(test.param); });

using Modes = Program;

// The net ignores a label and every step is displayed: in lockstep, each of these would be a sum over the workers.
TEST_F(Modes, ASlowWorkerHoldsNobodyBack) {
  folder_.write("solver.prototxt",
                R"(net: "linear.prototxt" max_iter: 100 base_lr: 0.01 lr_policy: "fixed" display: 1)");
  for (const int slow : {0, 1}) {
    for (const std::string mode : {"--sync=asp", "--backup-workers=1"}) {
      const std::string run = "run" + mode + std::to_string(slow);
      const std::string out = succeed(
          3,
          fmt::format("train --solver solver.prototxt --servers 1 {} --slow-worker {}:1000 --out {}", mode, slow, run));
      const Json result = summary(run);
      EXPECT_GT(result["ranks"][2 - slow]["batches"], int{result["ranks"][1 + slow]["batches"]} + 20) << out;
      EXPECT_EQ(result["slowest_rank"], 1 + slow);
      EXPECT_EQ(result["pushes_discarded"] > 0, mode != "--sync=asp");
      EXPECT_THAT(out, ContainsRegex("slowest: rank . \\(worker " + std::to_string(slow) + " on "));
    }
  }
}

TEST_F(Modes, UnevenAndEmptyPartsLoseNoRow) {
  // Only row i lights pixel i, so the weights of that pixel move if and only if the row is trained on.
  constexpr int kRows = 5;
  Samples samples = banded_images(kRows);
  for (std::size_t i = 0; i < samples.data.size(); ++i) samples.data[i] = i % 64 == i / 64 ? 1 : 0;
  write_hdf5(folder_ / "train.h5", samples);
  int number = 0;
  for (const char* options :
       {"--sharding contiguous --batch 1", "--sharding random --global-batch 3 --push-every epoch",
        "--sharding overlap --global-batch 2 --servers 1"}) {
    const std::string run = "run" + std::to_string(++number);
    succeed(4, "train --net linear.prototxt --epochs 1 --out " + run + " " + options);
    const auto weights = saved_model("linear.prototxt", run).weights;
    for (int pixel = 0; pixel < 8; ++pixel) EXPECT_EQ(weights[pixel] != 0, pixel < kRows) << options << ": " << pixel;
  }
}

TEST_F(Modes, NonsenseIsRefusedWithTheReason) {
  const std::string train = "train --net linear.prototxt ";
  for (const auto& [options, cause] : std::map<std::string, std::string>{
           {"--sync ssp", "needs a server"},
           {"--staleness 2", "--sync ssp"},
           {"--backup-workers 1", "--sync bsp"},
           {"--push-every 0", "a number of steps above 0, or 'epoch'"},
           {"--outer-lr 0.7", "add --average"},
           {"--slow-worker 1:3", "numbered from 0 to 0"},
           {"--slow-worker 0", "such as 1:3"},
           {"--slow-worker 0:0.5", "a factor from 1"},
       }) {
    expect_failure(windlass(1, train + options), 2, cause);
  }
  expect_failure(windlass(3, train + "--servers 1 --sync asp --average"), 2, "has no rounds");
  expect_failure(windlass(3, train + "--servers 1 --sync asp --global-batch 1"), 2, "without samples");
}

TEST_F(Modes, AnErrorOnOneRankNamesItsRoleAndHost) {
  Samples samples = banded_images(96);
  samples.labels[95] = 7;
  write_hdf5(folder_ / "bad.h5", samples);
  const std::string train = "train --net linear.prototxt --servers 1 ";
  succeed(1, "train --net linear.prototxt --iters 0 --out run");
  const std::string host = summary("run")["ranks"][0]["host"];
  for (const char* mode : {"--sync bsp", "--sync asp"}) {
    expect_failure(windlass(3, train + "--data bad.h5 --sharding contiguous --batch 48 " + mode), 2,
                   "rank 2 (worker 1 on " + host + "): bad.h5: row 95: 'label' is 7");
  }
  expect_failure(run(then_one_rank(on_ranks(1, command(train + "--sync allreduce")), train)), 2,
                 "rank 0 (server 0 on " + host + "): --sync allreduce uses no servers");
}

}  // namespace
}  // namespace windlass::testing
