// One global batch gives one model, however the work is divided.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "program.hpp"

namespace windlass::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

struct Division {
  std::string name;
  int ranks = 1;
  std::string options;
};

class AnyLayout : public Program, public ::testing::WithParamInterface<std::tuple<Division, const char*>> {};

const std::string kTenSteps = "train --net conv.prototxt --iters 10 --lr 0.05 --weight-decay 0.01 --global-batch 23 ";

TEST_P(AnyLayout, MatchesOneRankAndRepeatsBitForBit) {
  succeed(1, "train --net conv.prototxt --iters 0 --out start");
  succeed(1, kTenSteps + "--threads 1 --out alone");
  const auto& [division, device] = GetParam();
  use(device);
  if (IsSkipped()) return;
  succeed(division.ranks, kTenSteps + division.options + " --out divided");
  succeed(division.ranks, kTenSteps + division.options + " --out again");

  EXPECT_LT(disagreement("conv.prototxt", "divided", "alone", "start"), kTolerance);
  EXPECT_THAT(losses("divided"), Pointwise(DoubleNear(1e-4), losses("alone")));
  EXPECT_EQ(contents("divided/model.caffemodel"), contents("again/model.caffemodel"));
  EXPECT_EQ(losses("divided"), losses("again"));
}

INSTANTIATE_TEST_SUITE_P(
    Layouts, AnyLayout,
    ::testing::Combine(::testing::Values(Division{"MicroBatchesOnTwoThreads", 1, "--micro-batch 5 --threads 2"},
                                         Division{"ThreeWorkers", 3, ""},
                                         Division{"OneServerTwoWorkers", 3, "--servers 1"},
                                         Division{"ThreeServersFourWorkers", 7, "--servers 3 --micro-batch 4"}),
                       kEveryDevice),
    [](const auto& test) { return std::get<0>(test.param).name + "_" + std::get<1>(test.param); });

// The parameters start at 0, so the three penalties are 2, 2 and 1, and each gradient is 2.5.
TEST_F(Program, APenaltyOnParametersCountsOnceAStep) {
  folder_.write("penalty.prototxt", R"(
layer { name: "in" type: "Data" top: "data" data_param { source: "train.h5" batch_size: 4 } }
layer { name: "p" type: "Parameter" top: "p" parameter_param { shape { dim: 1 dim: 2 } } }
layer { name: "e" type: "Exp" bottom: "p" top: "e" loss_weight: 1 }
layer { name: "sum" type: "Reduction" bottom: "e" top: "sum" loss_weight: 1 }
layer { name: "mean" type: "Reduction" bottom: "e" top: "mean" loss_weight: 1 reduction_param { operation: MEAN } })");
  folder_.write("solver.prototxt", R"(net: "penalty.prototxt" base_lr: 0.1 lr_policy: "fixed" max_iter: 2 display: 1)");
  for (const auto& [name, ranks, options] :
       {Division{"alone", 1, ""}, Division{"divided", 2, "--global-batch 7 --micro-batch 3"}}) {
    succeed(ranks, fmt::format("train --solver solver.prototxt --no-val --out {} {}", name, options));
    EXPECT_THAT(losses(name), Pointwise(DoubleNear(1e-4), {5.0, 5 * std::exp(-0.25)})) << name;
  }
}

TEST_F(Program, SixtyFourRanksMatchOne) {
  const std::string ten_steps = "train --net conv.prototxt --iters 10 --lr 0.05 --global-batch 90 ";
  succeed(1, "train --net conv.prototxt --iters 0 --out start");
  succeed(1, ten_steps + "--out alone");
  succeed(64, ten_steps + "--servers 5 --out divided");
  EXPECT_LT(disagreement("conv.prototxt", "divided", "alone", "start"), kTolerance);
}

class Layouts : public Program, public ::testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override { use(GetParam()); }

  /// Plain SGD on linear.prototxt, in double precision and file order.
  static std::vector<float> reference_weights(const Samples& samples, int steps, int batch, double rate) {
    const auto pixels = static_cast<std::size_t>(element_count(samples.shape));
    std::vector<double> weights(kClasses * (pixels + 1));
    const auto place = [&](int c, std::size_t p) { return p < pixels ? c * pixels + p : kClasses * pixels + c; };
    for (int step = 0; step < steps; ++step) {
      std::vector<double> gradient(weights.size());
      int valid = 0;
      for (int position = step * batch; position < (step + 1) * batch; ++position) {
        const std::size_t i = position % samples.labels.size();
        if (samples.labels[i] == 255) continue;
        ++valid;
        const auto input = [&](std::size_t p) { return p < pixels ? samples.data[i * pixels + p] : 1.0; };
        std::array<double, kClasses> odds{};
        for (int c = 0; c < kClasses; ++c) {
          for (std::size_t p = 0; p <= pixels; ++p) odds[c] += weights[place(c, p)] * input(p);
          odds[c] = std::exp(odds[c]);
        }
        const double total = std::accumulate(odds.begin(), odds.end(), 0.0);
        for (int c = 0; c < kClasses; ++c) {
          const double error = odds[c] / total - (static_cast<int>(samples.labels[i]) == c ? 1 : 0);
          for (std::size_t p = 0; p <= pixels; ++p) gradient[place(c, p)] += error * input(p);
        }
      }
      for (std::size_t k = 0; k < weights.size(); ++k) weights[k] -= rate * gradient[k] / std::max(valid, 1);
    }
    return {weights.begin(), weights.end()};
  }

  void expect_reference(const std::string& run, const Samples& samples, int batch) const {
    const auto expected = reference_weights(samples, 10, batch, 0.1);
    EXPECT_LT(distance(saved_model("linear.prototxt", run).weights, expected),
              kTolerance * distance(std::vector<float>(expected.size()), expected));
  }

  const std::string plain_sgd_ = "train --net linear.prototxt --sharding round-robin --iters 10 --lr 0.1 --momentum 0 ";
};

INSTANTIATE_TEST_SUITE_P(Devices, Layouts, kEveryDevice, [](const auto& test) { return test.param; });

TEST_P(Layouts, IgnoredLabelsAreCountedOverAllWorkers) {
  Samples samples = banded_images(96);
  // The first of three workers has almost no valid label, and the second step has none at all.
  for (int i = 0; i < 96; ++i) {
    if ((i % 3 == 0 && i % 24 != 0) || i / 12 == 1) samples.labels[i] = 255;
  }
  write_hdf5(folder_ / "train.h5", samples);
  succeed(3, plain_sgd_ + "--batch 4 --micro-batch 3 --out run");
  expect_reference("run", samples, 12);
}

TEST_P(Layouts, TwoSamplesTrainOnThreeWorkers) {
  write_hdf5(folder_ / "train.h5", banded_images(2));
  succeed(3, plain_sgd_ + "--global-batch 2 --val train.h5 --out run");
  expect_reference("run", banded_images(2), 2);
  EXPECT_EQ(summary("run")["validation_samples"], 2);
}

TEST_P(Layouts, IterSizeMultipliesTheBatchUnlessTheGlobalBatchIsGiven) {
  folder_.write("solver.prototxt", R"(iter_size: 3 max_iter: 99 base_lr: 7 momentum: 0.5 lr_policy: "fixed")");
  succeed(2, plain_sgd_ + "--solver solver.prototxt --out multiplied");
  expect_reference("multiplied", banded_images(96), 8 * 2 * 3);
  succeed(1, plain_sgd_ + "--solver solver.prototxt --global-batch 7 --out given");
  expect_reference("given", banded_images(96), 7);
}

TEST_P(Layouts, ClippingBoundsTheStepOfTheWholeModel) {
  succeed(4, "train --net linear.prototxt --iters 1 --lr 1 --clip-norm 0.01 --servers 2 --out run");
  const auto weights = saved_model("linear.prototxt", "run").weights;
  EXPECT_NEAR(distance(weights, std::vector<float>(weights.size())), 0.01, 1e-6);
}

TEST_P(Layouts, RunningStatisticsAreAveragedByShareBeforeUse) {
  folder_.write("norm.prototxt", data_layers() + R"(
    layer { name: "norm" type: "BatchNorm" bottom: "data" top: "norm" }
    layer { name: "out" type: "InnerProduct" bottom: "norm" top: "out"
            inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
    layer { name: "loss" type: "SoftmaxWithLoss" bottom: "out" bottom: "label" top: "loss" })");
  Samples samples = banded_images(5);
  for (std::size_t i = 0; i < samples.data.size(); ++i) samples.data[i] += i / 64 % 2 == 0 ? 10 : -4;
  write_hdf5(folder_ / "train.h5", samples);
  succeed(2, "train --net norm.prototxt --sharding round-robin --global-batch 5 --iters 3 --out run");

  const auto statistics = saved_model("norm.prototxt", "run").buffers;  // the mean, the variance and their divisor
  ASSERT_EQ(statistics.size(), 3);
  EXPECT_NEAR(statistics[0] / statistics[2], std::accumulate(samples.data.begin(), samples.data.end(), 0.0) / 320,
              1e-4);
  succeed(1, "train --net norm.prototxt --weights run/model.caffemodel --iters 0 --out reloaded");
  EXPECT_NEAR(summary("run")["validation"]["loss"], summary("reloaded")["validation"]["loss"], 1e-5);
}

TEST_P(Layouts, EveryRoleExitsAfterNoSteps) {
  const std::string run = folder_ / "run";
  succeed(4, "train --net linear.prototxt --iters 0 --servers 2 --out " + run);
  EXPECT_EQ(summary("run")["iterations"], 0);
  for (const auto& process : std::filesystem::directory_iterator("/proc")) {
    std::string arguments;
    std::getline(std::ifstream(process.path() / "cmdline"), arguments);
    EXPECT_EQ(occurrences(arguments, run), 0) << process.path();
  }
}

}  // namespace
}  // namespace windlass::testing
