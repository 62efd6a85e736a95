// What the GPU makes of a plan: types, memory, buckets and launches.

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <string>

#include "cuda/gpus.hpp"
#include "cuda/simulated_gpu.hpp"
#include "cuda/small_net.hpp"
#include "windlass/error.hpp"

namespace windlass::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

RC_GTEST_PROP(Buckets, CoverTheArenaFromItsEndWithNoneTooSmallOrLarge, ()) {
  const auto count = *rc::gen::inRange<std::int64_t>(1, 100000);
  const auto smallest = *rc::gen::inRange<std::int64_t>(1, 500);
  std::int64_t reached = count;
  for (const Range bucket : cuda::gradient_buckets(count, smallest)) {
    RC_ASSERT(bucket.end == reached);
    RC_ASSERT(bucket.size() >= std::min(count, smallest) && bucket.size() < 33 * smallest);
    reached = bucket.begin;
  }
  RC_ASSERT(reached == 0);
}

TEST(Buckets, TheLastLayersAreFinishedBeforeTheFirstOnesStartBackward) {
  const SmallNet net;
  const cuda::DevicePlan plan = cuda::adapt_plan(net.plan(4), Precision::bf16);
  const auto& nodes = plan.graph.nodes;
  const Range head{net.parameters.find("head")->offset, net.parameters.weight_count()};
  EXPECT_LE(cuda::nodes_before(plan, head), std::ranges::find_if(nodes, &Node::is<op::BatchNormGrad>) - nodes.begin());
}

TEST(DevicePlan, Bfloat16HalvesActivationsAndLeavesSumsAndArenasWhole) {
  const SmallNet net(33);
  const cuda::DevicePlan plan = cuda::adapt_plan(net.plan(16), Precision::bf16);
  EXPECT_LT(plan.workspace_bytes,
            0.6 * static_cast<double>(cuda::adapt_plan(net.plan(16), Precision::tf32).workspace_bytes));
  for (const Node& node : plan.graph.nodes) {
    for (const TensorId id : node.outputs) {
      const Tensor& tensor = plan.graph[id];
      if (tensor.rank() == 4 && tensor.shape[0] == 16 && tensor.type == ElementType::f32) {
        EXPECT_TRUE(plan.half[id]) << op_name(node.op);
      } else if (tensor.storage != Storage::workspace || node.is<op::Sum, op::CrossEntropy, op::BatchNorm>()) {
        EXPECT_FALSE(plan.half[id]) << op_name(node.op);
      }
    }
  }
}

TEST(StagedProgram, IsOneGraphPerStageAndUploadsWeightsOnlyWhenTheyMayHaveChanged) {
  GpuCalls calls;
  cuda::CudaBackend backend(make_simulated_gpu({.calls = &calls}), test_gpu_options());
  SmallNet net;
  const auto program = backend.compile(net.plan(1));
  const auto rows = net.rows({0, 1}, 1);
  const auto feeds = rows.feeds();
  int stages = 0;
  RunArguments arguments{feeds, net.arenas()};
  program->run(arguments);

  calls = {};
  arguments.on_gradients_finished = [&](std::int64_t) { ++stages; };
  program->run(arguments);
  EXPECT_GT(stages, 1);
  EXPECT_EQ(calls.graph_launches, stages);
  EXPECT_EQ(calls.direct_launches, 0);

  const std::int64_t with_weights = std::exchange(calls, {}).uploaded_bytes;
  arguments.same_values = true;
  program->run(arguments);
  EXPECT_EQ(with_weights - calls.uploaded_bytes, (net.weights.size() + net.buffers.size()) * sizeof(float));
}

TEST(StagedProgram, NamesTheLayersThatCudnnDeclines) {
  cuda::CudaBackend all(find_test_gpu("simulated").device, test_gpu_options());
  all.compile(SmallNet().plan(2));
  EXPECT_THAT(all.gpu().fallbacks, ElementsAre());
  cuda::CudaBackend none(find_test_gpu("no_cudnn").device, test_gpu_options());
  none.compile(SmallNet().plan(2));
  EXPECT_THAT(none.gpu().fallbacks, ElementsAre("Conv", "norm"));
}

TEST(GpuMemory, RunningOutNamesTheSizeAndABatchThatDoesFit) {
  const SmallNet net(33);
  for (const bool resident : {false, true}) {
    const auto compile = [&](std::int64_t bytes, std::int64_t rows) {
      cuda::CudaBackend backend(make_simulated_gpu({.memory_bytes = bytes}), test_gpu_options());
      if (resident) {
        const cuda::ResidentTraining training(backend.gpu(), net.settings(200, rows));
      } else {
        backend.compile(net.plan(rows));
      }
    };
    try {
      compile(8 << 20, 200);
      ADD_FAILURE() << "it fitted";
    } catch (const InputError& error) {
      const std::string message = error.what();
      ASSERT_THAT(message, AllOf(ContainsRegex("a batch of 200 needs [0-9.]+ MiB"), HasSubstr("8.0 MiB free"),
                                 HasSubstr("--micro-batch ")));
      const int advised = std::stoi(message.substr(message.find("--micro-batch ") + 14));
      EXPECT_NO_THROW(compile(8 << 20, advised));
      EXPECT_THROW(compile(8 << 20, advised * 3 / 2), InputError) << "the advice wastes memory";
    }
    EXPECT_THAT([&] { compile(50000, 200); }, ThrowsMessage<InputError>(HasSubstr("Not even one sample")));
  }
}

}  // namespace
}  // namespace windlass::testing
