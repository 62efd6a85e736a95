// Launch shapes and number formats. The op suite holds the kernels' bodies to the reference.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "cuda/simulated_gpu.hpp"

namespace windlass::cuda {
namespace {

using testing::run_on_host;

float rounded(float value) { return from_bf16(to_bf16(value)); }

TEST(Bfloat16, TiesGoToTheEvenNeighbourAndSpecialValuesSurvive) {
  EXPECT_EQ(rounded(257), 256);
  EXPECT_EQ(rounded(259), 260);
  EXPECT_EQ(rounded(257.01F), 258);
  EXPECT_EQ(rounded(-INFINITY), -INFINITY);
  EXPECT_EQ(rounded(std::numeric_limits<float>::max()), INFINITY);
  for (const std::uint32_t nan : {0x7f800001U, 0x7fffffffU, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(rounded(std::bit_cast<float>(nan))));
  }
}

RC_GTEST_PROP(Bfloat16, KeepsEightBits, (float value)) {
  RC_PRE(std::isnormal(value) && std::abs(value) < 1e38F);
  RC_ASSERT(std::abs(rounded(value) - value) <= std::abs(value) / 256);
}

struct Visits {
  std::int64_t count;
  std::vector<int>* times;
  void operator()(std::int64_t i) const { ++times->at(i); }
};

RC_GTEST_PROP(LaunchShapes, ThreadsVisitEachIndexOnceOnAGridOfAnySize, ()) {
  std::vector<int> times(*rc::gen::inRange(1, 3000));
  const std::int64_t blocks = std::min(blocks_for(std::ssize(times)), *rc::gen::inRange<std::int64_t>(1, 20));
  for (std::int64_t block = 0; block < blocks; ++block) {
    for (int lane = 0; lane < kBlockThreads; ++lane) run_thread(Visits{std::ssize(times), &times}, blocks, block, lane);
  }
  RC_ASSERT(times == std::vector<int>(times.size(), 1));
}

RC_GTEST_PROP(LaunchShapes, ReductionsOfAnySizeStayWithinTheGpusLimits, (bool adjacent)) {
  const auto size = [](int bits) {
    return *rc::gen::inRange(std::int64_t{1}, std::int64_t{2} << *rc::gen::inRange(0, bits));
  };
  const ReductionShape shape = shape_reduction(size(30), size(36), adjacent);
  RC_ASSERT(shape.rows * shape.columns() == kBlockThreads);
  RC_ASSERT(shape.blocks() <= std::numeric_limits<int>::max());
  RC_ASSERT(shape.partial_count() <= 1024 * kBlockThreads);
  RC_ASSERT((Reduce<ClipNorm>{{}, shape}.second_pass().shape.parts == 1));
}

template <typename Body>
void reduce_on_host(const Body& body, const ReductionShape& shape) {
  std::vector<Pair> partials(shape.partial_count());
  const Reduce<Body> first{body, shape, partials.data()};
  run_on_host(first);
  if (shape.parts > 1) run_on_host(first.second_pass());
}

// Whole numbers add exactly, so a term that is lost or taken twice shows.
RC_GTEST_PROP(LaunchShapes, AReductionTakesEachTermOnce, (bool adjacent)) {
  const std::int64_t outputs = *rc::gen::inRange(1, 70);
  const std::int64_t terms = *rc::gen::resize(100, rc::gen::inRange<std::int64_t>(1, 60000 / outputs));
  std::vector<float> x(outputs * terms);
  std::vector<float> expected(outputs);
  for (std::int64_t i = 0; i < std::ssize(x); ++i) {
    expected[adjacent ? i % outputs : i / terms] += x[i] = static_cast<float>(i % 101 + 1);
  }
  std::vector<float> y(outputs);
  reduce_on_host(SumOverAxes{{},
                             make_walk({outputs}, {{adjacent ? 1 : terms}, {1}}),
                             make_walk({terms}, {{adjacent ? outputs : 1}}),
                             {x.data()},
                             {y.data()}},
                 shape_reduction(outputs, terms, adjacent));
  RC_ASSERT(y == expected);
}

TEST(Clipping, ScalesGradientsWhoseSquaresOverflow) {
  for (const float size : {1e-3F, 7.0F, 1e17F, 1e25F}) {
    const std::vector<float> gradients(10000, size);
    StepState state;
    reduce_on_host(ClipNorm{{}, gradients.data(), 2, &state}, shape_reduction(1, std::ssize(gradients), false));
    const float expected = std::min(1.0F, 2 / (100 * size));
    EXPECT_NEAR(state.scalars.gradient_scale, expected, 1e-5 * expected) << size;
  }
}

}  // namespace
}  // namespace windlass::cuda
