// How the program chooses a device, and what it does on a GPU, here a simulated one.

#include <cmath>
#include <filesystem>

#include "program.hpp"

namespace windlass::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

class Devices : public Program {
 protected:
  const std::string train_ = "train --net conv.prototxt --lr 0.05 --global-batch 23 ";
};

TEST_F(Devices, WithoutAGpuAutoSaysWhyAndCudaFails) {
  EXPECT_THAT(succeed(1, train_ + "--iters 0 --precision bf16"),
              AllOf(HasSubstr("device: cpu"), HasSubstr("using the CPU, in fp32: no GPU is simulated")));
  expect_failure(windlass(2, train_ + "--iters 0 --device cuda"), 2, "--device cuda: no GPU is simulated");
  environment_["WINDLASS_CUDA_MODULE"] = "/no/such/module.so";
  expect_failure(windlass(1, train_ + "--iters 0 --device cuda"), 2, "the CUDA module did not load");
  EXPECT_THAT(succeed(1, train_ + "--iters 0 --device cpu"), Not(HasSubstr("module")));
}

TEST_F(Devices, ALoneWorkerUsesNcclOnlyOnRequestAndKeepsDataThatItRereads) {
  environment_["SIMULATED_GPUS"] = "1";
  EXPECT_THAT(succeed(1, train_ + "--iters 2"),
              AllOf(HasSubstr("device: cuda (simulated GPU, tf32)"), HasSubstr("one graph; the data is streamed")));
  EXPECT_THAT(succeed(1, train_ + "--iters 5 --sync allreduce --precision bf16"),
              AllOf(HasSubstr("bf16"), HasSubstr("one graph, with NCCL; the data stays on the GPU")));
}

TEST_F(Devices, WorkersThatShareAGpuSaySoAndStillMatchTheCpu) {
  succeed(1, train_ + "--iters 0 --out start");
  succeed(1, train_ + "--iters 10 --out cpu");
  environment_["SIMULATED_GPUS"] = "2";
  EXPECT_THAT(succeed(3, train_ + "--iters 10 --precision fp32 --out shared"),
              AllOf(HasSubstr("3 workers share 2 GPUs"), Not(HasSubstr("one graph"))));
  EXPECT_LT(disagreement("conv.prototxt", "shared", "cpu", "start"), kTolerance);
  // A server takes no place among the GPUs.
  EXPECT_THAT(succeed(3, train_ + "--iters 1 --servers 1"), Not(HasSubstr("workers share")));
}

TEST_F(Devices, SnapshotsAndScoresDuringARunAreThoseOfTheCpu) {
  folder_.write("solver.prototxt", R"(net: "conv.prototxt" max_iter: 14 base_lr: 0.04 lr_policy: "inv" gamma: 0.1
    power: 1 momentum: 0.9 display: 4 average_loss: 3 snapshot: 9 test_interval: 7 test_iter: 5)");
  succeed(2, "train --solver solver.prototxt --out cpu");
  use("simulated_gpu");
  succeed(2, "train --solver solver.prototxt --out gpu");
  const auto near = [](const std::vector<double>& values) { return Pointwise(::testing::DoubleNear(1e-4), values); };
  EXPECT_THAT(losses("gpu"), near(losses("cpu")));
  EXPECT_NEAR(summary("gpu")["validation"]["loss"], summary("cpu")["validation"]["loss"], 1e-4);

  const auto score = [&](const std::string& run) {
    const std::string out = succeed(1, "test --net conv.prototxt --weights " + run + "/checkpoints/step-00000009");
    return std::stod(out.substr(out.find("cost: ") + 6));
  };
  EXPECT_NEAR(score("gpu"), score("cpu"), 1e-4);
}

TEST_F(Devices, BadDataIsNamedAsOnTheCpu) {
  use("simulated_gpu");
  const std::string in_order = "train --net linear.prototxt --sharding round-robin --batch 8 --iters 200 ";
  Samples samples = banded_images(96);
  samples.data[70 * 64] = NAN;
  write_hdf5(folder_ / "train.h5", samples);
  expect_failure(windlass(1, in_order), 1, "the loss is not finite at step 9");
  samples = banded_images(96);
  samples.labels[70] = 9;
  write_hdf5(folder_ / "train.h5", samples);
  expect_failure(windlass(1, in_order), 2, "train.h5: row 70");
}

TEST_F(Devices, RunningOutOfGpuMemoryAdvisesAMicroBatch) {
  use("simulated_gpu");
  environment_["SIMULATED_GPU_BYTES"] = "2000000";
  const std::string large = "train --net conv.prototxt --batch 2000 --iters 1 ";
  const Outcome outcome = windlass(1, large);
  expect_failure(outcome, 2, "out of GPU memory: a batch of 2000 needs");
  succeed(1, large + "--micro-batch " + std::to_string(std::stoi(outcome.err.substr(outcome.err.find("-batch ") + 7))));
}

}  // namespace
}  // namespace windlass::testing
