// Our requests, put to the real cuDNN. It checks graphs and ranks engines for a GPU that is only described to it.

#include "backend/cuda/module/cudnn.hpp"

#include <gtest/gtest.h>

#include <array>

#include "cuda/described_h100.hpp"

namespace windlass::cuda {
namespace {

using Pass = Convolution::Pass;

class CudnnForH100 : public ::testing::Test {
 protected:
  void SetUp() override {
    if (cudnnGetVersion() < 91900) GTEST_SKIP() << "these answers are those of cuDNN 9.19";
    if (!testing::load_driver_or_stub()) GTEST_SKIP() << "there is neither a driver nor the toolkit's stub of one";
  }

  template <typename Request>
  bool takes(const Request& request) {
    return cudnn_.prepare(request).has_value();
  }

 private:
  Cudnn cudnn_{testing::kH100};
};

Convolution square(const Shape& x, const Shape& w, std::int64_t stride, std::int64_t pad) {
  const std::size_t axes = x.size() - 2;
  Shape y(x.size(), (x[2] + 2 * pad - w[2]) / stride + 1);
  y[0] = x[0];
  y[1] = w[0];
  return {Pass::forward,    Precision::tf32, x, w, y, Shape(axes, stride), Shape(axes, pad),
          Shape(axes, pad), Shape(axes, 1)};
}

Convolution fused(Convolution request) {
  request.bias = request.relu = true;
  return request;
}

TEST_F(CudnnForH100, HasADeterministicEngineForEveryPassOfCommonConvolutions) {
  const std::array layers{
      square({64, 1, 28, 28}, {20, 1, 5, 5}, 1, 0),    square({64, 3, 224, 224}, {64, 3, 7, 7}, 2, 3),
      square({128, 16, 32, 32}, {16, 16, 3, 3}, 1, 1), square({128, 16, 32, 32}, {32, 16, 1, 1}, 2, 0),
      square({64, 96, 27, 27}, {256, 48, 5, 5}, 1, 2), square({64, 32, 28, 28}, {32, 1, 3, 3}, 1, 1),
      square({4, 8, 9, 9, 9}, {16, 8, 3, 3, 3}, 1, 1)};
  for (Convolution request : layers) {
    for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16}) {
      for (const Pass pass : {Pass::forward, Pass::input_gradient, Pass::weight_gradient}) {
        request.precision = precision;
        request.pass = pass;
        EXPECT_TRUE(takes(request)) << to_string(request.w) << ", precision " << static_cast<int>(precision)
                                    << ", pass " << static_cast<int>(pass);
      }
    }
  }
}

TEST_F(CudnnForH100, FusesBiasAndReluButNotIntoADepthwiseConvolution) {
  EXPECT_TRUE(takes(fused(square({128, 16, 32, 32}, {16, 16, 3, 3}, 1, 1))));
  EXPECT_FALSE(takes(fused(square({64, 32, 28, 28}, {32, 1, 3, 3}, 1, 1))));
}

TEST_F(CudnnForH100, NormalisesWholeVectorsOfChannelsAndAddsOnlyBeforeARelu) {
  for (const bool half : {false, true}) {
    SCOPED_TRACE(half);
    const Shape shape{128, 16, 32, 32};
    EXPECT_TRUE(takes(Normalization{.half = half, .shape = shape, .epsilon = 1e-5F}));
    EXPECT_TRUE(takes(Normalization{.half = half, .shape = shape, .epsilon = 1e-5F, .relu = true}));
    EXPECT_TRUE(takes(Normalization{.half = half, .shape = shape, .epsilon = 1e-5F, .addend = true, .relu = true}));
    EXPECT_TRUE(takes(Normalization{.backward = true, .half = half, .shape = shape}));
    EXPECT_FALSE(takes(Normalization{.half = half, .shape = shape, .epsilon = 1e-5F, .addend = true}));
    EXPECT_EQ(takes(Normalization{.half = half, .shape = {64, 12, 8, 8}, .epsilon = 1e-5F}), !half);
  }
}

}  // namespace
}  // namespace windlass::cuda
