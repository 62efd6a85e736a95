// Each of the CPU's convolution methods on its own, whatever the cost model would pick.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <string>
#include <tuple>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/op_check.hpp"
#include "backend/windows.hpp"

namespace windlass::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;

/// The kernels that a training step of y uses for nodes whose op's name has `op` in it.
std::vector<std::string> kernels_for(OpCheck check, Backend& backend, TensorId y, const std::string& op) {
  const auto program = check.compile_training(backend, y, std::vector<float>(check.graph[y].count(), 1));
  std::vector<std::string> names;
  for (const KernelTime& time : program->profile(check.arguments())) {
    if (time.ops.find(op) != std::string::npos && time.flops > 0) names.push_back(time.kernel);
  }
  EXPECT_FALSE(names.empty());
  return names;
}

class EveryTarget : public ::testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  /// Odd sizes and widths; one thread, threads with their own samples, and threads that share each sample.
  static void check_random_shapes(ConvolutionMethod method, const std::string& name, int seed) {
    OpCheck check(seed);
    const int most_growth = method == ConvolutionMethod::winograd_2   ? 2
                            : method == ConvolutionMethod::winograd_5 ? 0
                                                                      : 1;
    op::Window window = square(3 + 2 * check.pick(0, most_growth));
    const std::int64_t groups = seed % 7 < 5 ? 1 : seed % 7 - 3;
    const bool strides = method != ConvolutionMethod::direct && seed % 7 == 2;
    Shape input{check.pick(1, 4), groups * check.pick(8, seed % 4 == 0 ? 72 : 25)};
    for (int axis = 0; axis < 2; ++axis) {
      if (method == ConvolutionMethod::direct) {
        window.kernel[axis] = check.pick(1, 5);
        window.strides[axis] = check.pick(1, 3);
      } else if (strides) {
        window.strides[axis] = check.pick(1, 2) + axis;
        window.kernel[axis] = 2 * window.strides[axis] + check.pick(1, window.strides[axis]);
      }
      window.pads_begin[axis] = check.pick(0, window.kernel[axis] - 1);
      window.pads_end[axis] = check.pick(0, window.kernel[axis] - 1);
      input.push_back(std::max(window.kernel[axis], window.strides[axis]) + check.pick(0, 8));
    }
    SCOPED_TRACE(fmt::format("seed {}: {} by {}", seed, to_string(input), to_string(window.kernel)));
    const TensorId x = seed % 5 == 4 ? check.integers(input, 3) : check.channels_last(input);
    TensorId y =
        convolve(check, x, groups * check.pick(8, seed % 4 == 1 ? 72 : 25), window, check.pick(0, 1) == 1, groups);
    if (check.pick(0, 1) == 1) y = check.apply(op::Unary{}, {y});
    if (check.pick(0, 1) == 1) {  // a second use of x gives the input gradient an addend
      const TensorId squares = check.apply(op::Unary{op::UnaryFunction::square}, {x});
      y = check.apply(op::Binary{},
                      {y, check.apply(op::Sum{{input[0], 1, 1, 1}},
                                      {check.apply(op::Unary{op::UnaryFunction::scale, 0.01F}, {squares})})});
    }
    const auto backend = make_cpu_backend(seed % 3 + 1, method);
    EXPECT_THAT(kernels_for(check, *backend, y, "Conv"), Each(HasSubstr(name)));
    check.expect_forward_and_backward(*backend, y);
  }
};

TEST_P(EveryTarget, DirectConvolution) {
  for (int seed = 0; seed < 30; ++seed) check_random_shapes(ConvolutionMethod::direct, "direct", seed);
}

TEST_P(EveryTarget, WinogradWithTilesOfTwo) {
  for (int seed = 0; seed < 12; ++seed) check_random_shapes(ConvolutionMethod::winograd_2, "Winograd F(2x2", seed);
}

TEST_P(EveryTarget, WinogradWithTilesOfFour) {
  for (int seed = 0; seed < 24; ++seed) check_random_shapes(ConvolutionMethod::winograd_4, "Winograd F(4x4", seed);
}

TEST_P(EveryTarget, WinogradWithTilesOfFive) {
  for (int seed = 0; seed < 12; ++seed) check_random_shapes(ConvolutionMethod::winograd_5, "Winograd F(5x5", seed);
}

// Few tiles make the filters go piecemeal, and many make the threads share them out by position.
TEST_P(EveryTarget, WinogradWithFiltersLargerThanTheCache) {
  for (const auto& [input, filters] : {std::pair{Shape{2, 203, 3, 3}, 197}, {Shape{1, 95, 1, 790}, 90}}) {
    SCOPED_TRACE(to_string(input));
    OpCheck check;
    const TensorId y = convolve(check, check.variable(input), filters, square(5, 1, 2), false);
    check.expect_forward_and_backward(*make_cpu_backend(2, ConvolutionMethod::winograd_4), y);
  }
}

TEST_P(EveryTarget, ALargeStrideOnFewChannelsReachesWinograd) {
  for (const std::int64_t batch : {1, 4}) {
    OpCheck check;
    const TensorId y = convolve(check, check.variable({batch, 3, 33, 26}), 16, square(11, 4, batch - 1));
    const auto backend = make_cpu_backend(2, ConvolutionMethod::winograd_4);
    EXPECT_THAT(kernels_for(check, *backend, y, "Conv"), Each(HasSubstr("unstrided Winograd")));
    check.expect_forward_and_backward(*backend, y);
  }
}

TEST_P(EveryTarget, AFirstLayerBeforeAMaxPoolGetsTheSparseGradient) {
  OpCheck check;
  const TensorId features = convolve(check, check.integers({4, 3, 16, 16}, 8), 16, square(5, 1, 2));
  const TensorId y =
      check.apply(op::Pool{op::PoolKind::max, square(2, 2), {8, 8}}, {check.apply(op::Unary{}, {features})});
  const auto backend = make_cpu_backend(2);
  EXPECT_THAT(kernels_for(check, *backend, y, "ConvWeightGrad"), Contains("sparse"));
  check.expect_forward_and_backward(*backend, y);
}

/// Keeps what it is given, as an arena would.
class KeepingSink final : public GradientSink {
 public:
  explicit KeepingSink(std::size_t count) : gradients(count) {}
  void expect(Range range) override { expected.push_back(range); }
  void take(Range part, const float* gradient) override { std::copy_n(gradient, part.size(), &gradients[part.begin]); }
  std::array<const float*, 3> arrays_for(Range /*part*/) const override { return {}; }

  std::vector<Range> expected;
  std::vector<float> gradients;
};

TEST_P(EveryTarget, ASinkGetsTheGradientsOfDenseLayersThatShareNoWeights) {
  constexpr std::int64_t kWidth = 70;
  OpCheck check;
  const TensorId own = check.variable({kWidth, kWidth});
  const TensorId shared = check.variable({kWidth, kWidth});
  TensorId y = check.integers({20, kWidth}, 3);
  for (const TensorId w : {own, shared, shared}) y = check.apply(op::MatMul{false, true}, {y, w});
  const auto backend = make_cpu_backend(2);
  const auto program = check.compile_training(*backend, y, std::vector<float>(20 * kWidth, 1));
  program->run(check.arguments());

  KeepingSink sink(kWidth * kWidth);
  RunArguments arguments = check.arguments();
  arguments.sink = &sink;
  const auto in_arena = check.gradients;
  program->run(arguments);
  ASSERT_THAT(sink.expected, ::testing::ElementsAre(Range{0, kWidth * kWidth}));
  EXPECT_TRUE(std::equal(sink.gradients.begin(), sink.gradients.end(), in_arena.begin()));
}

INSTANTIATE_TEST_SUITE_P(Cpu, EveryTarget, ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& each) { return std::string(hwy::TargetName(each.param)); });

}  // namespace
}  // namespace windlass::testing
