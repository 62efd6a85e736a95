// Training that stays on the GPU, against the CPU back end and the host's optimizer.

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <thread>

#include "backend/cpu/cpu_backend.hpp"
#include "cuda/gpus.hpp"
#include "cuda/simulated_gpu.hpp"
#include "cuda/small_net.hpp"
#include "optim/optimizer.hpp"

namespace windlass::testing {
namespace {

constexpr std::int64_t kSteps = 7;
constexpr std::int64_t kBatch = 10;

struct Trained {
  std::vector<float> weights, buffers;
  std::vector<double> losses;
  bool operator==(const Trained&) const = default;
};

template <typename Values>
double distance(const Values& a, const Values& b) {
  EXPECT_EQ(a.size(), b.size());
  return std::sqrt(std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                                         [](double x, double y) { return (x - y) * (x - y); }));
}

OptimizerSettings optimizer_for(UpdateRule rule) {
  return {.rule = rule,
          .schedule = {.policy = RatePolicy::multistep, .base_rate = 0.01, .gamma = 0.5, .step_values = {3, 5}},
          .momentum = 0.9F,
          .delta = 1e-3F,
          .weight_decay = 0.05F};
}

Trained train_on_cpu(std::int64_t micro_batch, const OptimizerSettings& settings) {
  SmallNet net;
  const auto layout = net.settings(kBatch, micro_batch);
  const auto backend = make_cpu_backend(1);
  Optimizer optimizer(settings.rule, layout.segments, {0, layout.weight_count});
  std::vector<double> losses(kSteps);
  for (std::int64_t step = 0; step < kSteps; ++step) {
    for (const Range part : layout.micro_batches) {
      const auto rows = net.rows({step * kBatch + part.begin, step * kBatch + part.end}, kBatch);
      const auto program = backend->compile(net.plan(part.size()));
      program->run({.feeds = rows.feeds(), .arenas = net.arenas(), .accumulate = part.begin > 0});
      losses[step] += program->result(0)[0];
    }
    StepScalars scalars = step_scalars(settings, step);
    if (settings.clip_norm) scalars.gradient_scale = clipping_scale(squared_norm(net.gradients), *settings.clip_norm);
    optimizer.apply(scalars, optimizer.range(), net.weights.data(), std::array<const float*, 1>{net.gradients.data()});
  }
  return {net.weights, net.buffers, losses};
}

/// One worker, which takes the rows `share` of each global batch.
struct Worker {
  Worker(cuda::Gpu& gpu, std::int64_t micro_batch, const OptimizerSettings& optimizer, Range own = {0, kBatch})
      : share(own), training(gpu, net.settings(own.size(), micro_batch, optimizer)) {
    training.store(net.arenas());
  }

  void keep_samples() {
    ASSERT_TRUE(training.reserve_samples(SmallNet::kSamples));
    training.keep_samples(0, 0, std::as_bytes(std::span(net.images)));
    training.keep_samples(1, 0, std::as_bytes(std::span(net.labels).first(3)));
    training.keep_samples(1, 3, std::as_bytes(std::span(net.labels).subspan(3)));
  }

  Trained train() {
    for (std::int64_t step = 0; step < kSteps; ++step) {
      const auto rows = net.rows({step * kBatch + share.begin, step * kBatch + share.end}, kBatch);
      training.step(rows.feeds(), rows.samples);
    }
    training.fetch(net.arenas());
    Trained trained{net.weights, net.buffers};
    for (const auto& sums : training.take_results()) trained.losses.push_back(sums.empty() ? 0 : sums[0]);
    return trained;
  }

  SmallNet net;
  Range share;
  cuda::ResidentTraining training;
};

void expect_agreement(const Trained& actual, const Trained& expected, double tolerance = 1e-3) {
  const SmallNet start;
  EXPECT_LT(distance(actual.weights, expected.weights), tolerance * distance(start.weights, expected.weights));
  EXPECT_LT(distance(actual.buffers, expected.buffers), tolerance * distance(start.buffers, expected.buffers));
  EXPECT_LT(distance(actual.losses, expected.losses), tolerance * expected.losses[0]);
}

class EveryGpu : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    cuda::FoundGpu found = find_test_gpu(GetParam());
    if (!found.device) GTEST_SKIP() << found.why_not;
    gpu_.emplace(std::move(found.device), test_gpu_options(GetParam()));
  }

  double tolerance() const { return std::array{1e-3, 5e-2, 0.15}.at(static_cast<int>(gpu_->options().precision)); }

  std::optional<cuda::Gpu> gpu_;
};

INSTANTIATE_TEST_SUITE_P(Resident, EveryGpu,
                         ::testing::Values("simulated_gpu", "simulated_gpu_tf32", "simulated_gpu_bf16",
                                           "simulated_gpu_bf16_no_cudnn", "cuda_fp32", "cuda_tf32", "cuda_bf16"),
                         [](const auto& each) { return each.param; });

TEST_P(EveryGpu, EachRuleMatchesTheCpu) {
  using enum UpdateRule;
  for (const UpdateRule rule : {sgd, nesterov, adagrad, rmsprop, adadelta, adam}) {
    // The others divide by the gradient's size, which makes whole steps of the rounding of small gradients.
    if (gpu_->options().precision != Precision::fp32 && rule != sgd && rule != nesterov) continue;
    SCOPED_TRACE(static_cast<int>(rule));
    expect_agreement(Worker(*gpu_, kBatch, optimizer_for(rule)).train(), train_on_cpu(kBatch, optimizer_for(rule)),
                     tolerance());
  }
}

TEST_P(EveryGpu, UnevenMicroBatchesMatchTheCpuWithAndWithoutClipping) {
  for (const auto limit : {std::optional<float>(), std::optional(0.5F)}) {
    OptimizerSettings optimizer = optimizer_for(UpdateRule::sgd);
    optimizer.clip_norm = limit;
    expect_agreement(Worker(*gpu_, 4, optimizer).train(), train_on_cpu(4, optimizer), tolerance());
  }
}

TEST_P(EveryGpu, AKeptDataSetAndNcclWithOneRankChangeNoBit) {
  const OptimizerSettings optimizer = optimizer_for(UpdateRule::adam);
  const Trained streamed = Worker(*gpu_, 4, optimizer).train();
  Worker worker(*gpu_, 4, optimizer);
  worker.keep_samples();
  worker.training.join(gpu_->device().make_communicator_id(), 0, 1);
  std::ranges::fill(worker.net.images, 0);
  EXPECT_TRUE(worker.train() == streamed);
}

TEST(ResidentTraining, AStepIsOneLaunchThatTheHostDoesNotWaitFor) {
  GpuCalls calls;
  cuda::Gpu gpu(make_simulated_gpu({.calls = &calls}), test_gpu_options());
  Worker worker(gpu, 4, optimizer_for(UpdateRule::sgd));
  worker.training.join(gpu.device().make_communicator_id(), 0, 1);
  worker.train();

  calls = {};
  const auto rows = worker.net.rows({0, kBatch}, kBatch);
  for (int step = 0; step < 2; ++step) worker.training.step(rows.feeds(), rows.samples);
  EXPECT_EQ(calls.graph_launches, 2);
  EXPECT_EQ(calls.direct_launches, 0);
  EXPECT_EQ(calls.library_calls, 0) << "the simulated GPU runs only while the host waits";
  worker.training.finish_steps();
  EXPECT_GT(calls.library_calls, 0);
}

TEST(ResidentTraining, ADataSetThatWouldFillTheGpuIsStreamed) {
  cuda::Gpu gpu(make_simulated_gpu({.memory_bytes = 1 << 20}), test_gpu_options());
  EXPECT_FALSE(Worker(gpu, kBatch, {}).training.reserve_samples(5000));
}

// BatchNorm sees each worker's own rows, so the reference takes them as micro-batches.
TEST(ResidentTraining, WorkersSumTheirGradientsEvenIfOneHasNoSamples) {
  OptimizerSettings optimizer = optimizer_for(UpdateRule::nesterov);
  for (const auto limit : {std::optional<float>(), std::optional(0.5F)}) {
    optimizer.clip_norm = limit;
    const std::array shares{Range{0, 6}, Range{6, kBatch}, Range{}};
    const auto id = make_simulated_gpu()->make_communicator_id();
    std::array<Trained, 3> trained;
    std::vector<std::jthread> threads;
    threads.reserve(shares.size());
    for (int i = 0; i < 3; ++i) {
      threads.emplace_back([&, i] {
        cuda::Gpu gpu(make_simulated_gpu(), test_gpu_options());
        Worker worker(gpu, kBatch, optimizer, shares.at(i));
        worker.training.join(id, i, 3);
        trained.at(i) = worker.train();
      });
    }
    threads.clear();
    const Trained expected = train_on_cpu(6, optimizer);
    EXPECT_LT(distance(trained[0].weights, expected.weights), 1e-3 * distance(SmallNet().weights, expected.weights));
    EXPECT_EQ(trained[1].weights, trained[0].weights);
    EXPECT_EQ(trained[2].weights, trained[0].weights);
    EXPECT_NEAR(trained[0].losses.back() + trained[1].losses.back(), expected.losses.back(), 1e-3);
  }
}

TEST(ResidentTraining, AMissingWorkerEndsInTheDeadlineAndNoHang) {
  cuda::GpuOptions options = test_gpu_options();
  options.wait = [](const std::function<bool()>& done, std::string_view what) {
    if (!done()) throw std::runtime_error(std::string(what));
  };
  cuda::Gpu gpu(make_simulated_gpu(), options);
  const auto id = gpu.device().make_communicator_id();
  const auto idle_gpu = make_simulated_gpu();
  const auto idle = idle_gpu->join(id, 1, 2);
  Worker worker(gpu, kBatch, {});
  worker.training.join(id, 0, 2);
  EXPECT_THAT([&] { worker.train(); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("a step on the workers' GPUs")));
}

}  // namespace
}  // namespace windlass::testing
