// BatchNorm over the global batch.

#include <filesystem>

#include "program.hpp"

namespace windlass::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kOn = "sync-batchnorm: on";

class SyncBatchNorm : public Program {
 protected:
  SyncBatchNorm() {
    folder_.write("norm.prototxt", data_layers() + R"(
      layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
              convolution_param { num_output: 3 kernel_size: 7 weight_filler { type: "xavier" } } }
      layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" }
      layer { name: "scale" type: "Scale" bottom: "conv" top: "conv" scale_param { bias_term: true } }
      layer { name: "out" type: "InnerProduct" bottom: "conv" top: "out"
              inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
      layer { name: "loss" type: "SoftmaxWithLoss" bottom: "out" bottom: "label" top: "loss" })");
  }

  const std::string train_ = "train --net norm.prototxt ";
};

class SyncBatchNormOn : public SyncBatchNorm, public ::testing::WithParamInterface<const char*> {};

INSTANTIATE_TEST_SUITE_P(Devices, SyncBatchNormOn, kEveryDevice, [](const auto& test) { return test.param; });

TEST_P(SyncBatchNormOn, MatchesOneRankEvenWithAWorkerThatHasNoSamples) {
  succeed(1, train_ + "--iters 0 --out start");
  const std::string ten_steps = train_ + "--iters 10 --global-batch 2 ";
  succeed(1, ten_steps + "--out alone");
  use(GetParam());
  if (IsSkipped()) return;
  EXPECT_THAT(succeed(3, ten_steps + "--out on"), HasSubstr(kOn));
  EXPECT_EQ(summary("on")["sync_batchnorm"], true);
  EXPECT_LT(disagreement("norm.prototxt", "on", "alone", "start"), kTolerance);
  EXPECT_THAT(saved_model("norm.prototxt", "on").buffers,
              ::testing::Pointwise(::testing::FloatNear(1e-3), saved_model("norm.prototxt", "alone").buffers));
  succeed(3, ten_steps + "--sync-batchnorm off --out off");
  EXPECT_GT(disagreement("norm.prototxt", "off", "alone", "start"), 100 * kTolerance);
}

TEST_F(SyncBatchNorm, IsOnForSmallSharesOrOnRequestWhereItCanBe) {
  const std::string step = train_ + "--iters 1 ";
  EXPECT_THAT(succeed(2, step + "--global-batch 31"), HasSubstr(kOn));
  EXPECT_THAT(succeed(2, step + "--global-batch 32"), Not(HasSubstr("BatchNorm")));
  EXPECT_THAT(succeed(2, step + "--global-batch 32 --sync-batchnorm on"), HasSubstr(kOn));
  EXPECT_THAT(succeed(3, step + "--servers 1 --sync asp"), HasSubstr("cannot use the others': workers do not take"));
  expect_failure(windlass(1, step + "--sync-batchnorm on --micro-batch 4"), 2,
                 "--sync-batchnorm on: with --micro-batch");
  expect_failure(windlass(2, step + "--sync-batchnorm on --push-every 2"), 2, "different weights");
}

// The net is touchy: rounding flips some of its ReLUs. So the bound is three times the gap between fp32 and fp64 in
// PyTorch, which resnet20_gap.py measures. The rate is low because at 0.01 that gap is 0.44, and any model would pass.
TEST_F(SyncBatchNorm, ResNet20IsTheSameOnAnyLayout) {
  constexpr double kBound = 3 * 0.0146;
  std::filesystem::copy("bench/nets/resnet20.prototxt", folder_.path());
  std::filesystem::copy("data/fashion-mnist/train.h5", folder_ / "fashion.h5");
  const std::string train =
      "train --net resnet20.prototxt --data fashion.h5 --global-batch 5 --sharding round-robin --lr 1e-4 --threads 1 ";
  succeed(1, train + "--iters 0 --out start");
  succeed(1, train + "--iters 10 --out alone");
  const auto drift = [&](const std::string& run, const std::string& options) {
    succeed(3, train + "--iters 10 --out " + run + " " + options);
    return disagreement("resnet20.prototxt", run, "alone", "start", {1, 28, 28});
  };
  EXPECT_LT(drift("workers", ""), kBound);
  EXPECT_LT(drift("served", "--servers 1"), kBound);
  EXPECT_GT(drift("apart", "--sync-batchnorm off"), 5 * kBound);
}

}  // namespace
}  // namespace windlass::testing
