#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "program.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

using Validation = Program;

int correct_predictions(const std::vector<float>& weights, const Samples& samples) {
  const std::int64_t pixels = element_count(samples.shape);
  int correct = 0;
  for (std::size_t i = 0; i < samples.labels.size(); ++i) {
    std::array<double, kClasses> scores{};
    for (int c = 0; c < kClasses; ++c) {
      scores[c] = weights[kClasses * pixels + c];
      for (int p = 0; p < pixels; ++p) scores[c] += weights[c * pixels + p] * samples.data[i * pixels + p];
    }
    if (std::ranges::max_element(scores) - scores.begin() == static_cast<int>(samples.labels[i])) ++correct;
  }
  return correct;
}

TEST_F(Validation, CountsEachSampleOnceOnAnyNumberOfRanks) {
  succeed(3, "train --net linear.prototxt --iters 1 --out run");
  const int correct = correct_predictions(saved_model("linear.prototxt", "run").weights, banded_images(101, false, 2));
  ASSERT_LT(correct, 101);
  EXPECT_DOUBLE_EQ(summary("run")["validation"]["accuracy"], correct / 101.0);
  const double loss = summary("run")["validation"]["loss"];

  for (int ranks = 1; ranks <= 4; ++ranks) {
    const std::string out = succeed(ranks, "test --net linear.prototxt --weights run/model.caffemodel");
    EXPECT_EQ(occurrences(out, fmt::format("({} of 101)", correct)), 1) << out;
    EXPECT_THAT(out, HasSubstr(fmt::format("loss: {:.6g}\n", loss)));
  }
}

TEST_F(Validation, FollowsTheSolverAndEndsWithEverySample) {
  folder_.write("solver.prototxt",
                R"(net: "conv.prototxt" max_iter: 10 base_lr: 0.01 lr_policy: "fixed" test_interval: 4 test_iter: 3)");
  succeed(2, "train --solver solver.prototxt --out run");
  EXPECT_THAT(recorded("run", "validation", "step"), ElementsAre(0, 4, 8, 10));
  EXPECT_THAT(recorded("run", "validation", "validation_samples"), ElementsAre(24, 24, 24, 101));

  succeed(1, "train --solver solver.prototxt --val-every 5 --micro-batch 7 --out flag");
  EXPECT_THAT(recorded("flag", "validation", "step"), ElementsAre(0, 5, 10));
  EXPECT_THAT(recorded("flag", "validation", "validation_samples"), ElementsAre(24, 24, 101));
}

TEST_F(Validation, ComesAfterEachEpochByDefault) {
  succeed(1, "train --net conv.prototxt --epochs 3 --batch 40 --out run");
  EXPECT_THAT(recorded("run", "validation", "step"), ElementsAre(3, 5, 8));
}

TEST_F(Validation, DoesNotChangeTheModel) {
  succeed(1, "train --net conv.prototxt --iters 6 --val-every 1 --out often");
  succeed(1, "train --net conv.prototxt --iters 6 --val-every 0 --out last");
  EXPECT_THAT(recorded("last", "validation", "step"), ElementsAre(6));
  EXPECT_EQ(contents("often/model.caffemodel"), contents("last/model.caffemodel"));
}

TEST_F(Validation, IsLeftOutIfTheSolverAsksForNone) {
  std::filesystem::remove(folder_ / "val.h5");
  folder_.write("solver.prototxt", R"(net: "conv.prototxt" max_iter: 2 base_lr: 0.01 lr_policy: "fixed")");
  EXPECT_THAT(succeed(1, "train --solver solver.prototxt --out run"), HasSubstr("none for validation"));
  EXPECT_THAT(recorded("run", "validation", "step"), IsEmpty());
}

TEST_F(Validation, TestRefusesWeightsThatLeaveLayersOut) {
  succeed(1, "train --net linear.prototxt --iters 1 --out run");
  folder_.write("deeper.prototxt", contents("linear.prototxt") + R"(
    layer { name: "extra" type: "InnerProduct" bottom: "scores" top: "extra" inner_product_param { num_output: 4 } }
    layer { name: "loss2" type: "SoftmaxWithLoss" bottom: "extra" bottom: "label" top: "loss2" })");
  expect_failure(windlass(2, "test --net deeper.prototxt --weights run/model.caffemodel"), 2, "of the net: extra");
  EXPECT_THAT(succeed(1, "train --net deeper.prototxt --weights run/model.caffemodel --iters 1"),
              HasSubstr("starting afresh: extra"));
}

}  // namespace
}  // namespace windlass::testing
