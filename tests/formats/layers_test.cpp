// What the parity tests cannot see: random choices, options that the Caffe peer lacks, and other batch sizes.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>

#include "formats/net_files.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;

class CaffeLayers : public NetFiles {
 protected:
  /// Of a 4x3x2x2 blob: fan-in 12, fan-out 16.
  Filler filler(std::string_view fields) const {
    const auto options =
        fmt::format("convolution_param {{ num_output: 4 kernel_size: 2 weight_filler {{ {} }} }}", fields);
    return bound(layer("c", "Convolution", "data", options))->parameters().find("c/0")->filler;
  }
};

MATCHER_P3(fills, kind, a, b, "") { return arg.kind == kind && std::abs(arg.a - a) + std::abs(arg.b - b) < 1e-6; }

TEST_F(CaffeLayers, FillersHaveCaffesDistributions) {
  using enum Filler::Kind;
  EXPECT_THAT(filler(""), fills(constant, 0, 0));
  EXPECT_THAT(filler("value: 0.25"), fills(constant, 0.25, 0));
  EXPECT_THAT(filler("type: 'uniform' min: -2"), fills(uniform, -2, 1));
  EXPECT_THAT(filler("type: 'gaussian' mean: 3"), fills(normal, 3, 1));
  EXPECT_EQ(filler("type: 'gaussian' sparse: 1").density, 0.25);
  EXPECT_THAT(filler("type: 'xavier' std: 9"), fills(uniform, -0.5, 0.5));
  EXPECT_THAT(filler("type: 'msra' variance_norm: FAN_OUT"), fills(normal, 0, std::sqrt(2.0 / 16)));
  EXPECT_THAT(filler("type: 'msra' variance_norm: AVERAGE"), fills(normal, 0, std::sqrt(2.0 / 14)));
  EXPECT_EQ(filler("type: 'positive_unitball'").kind, unit_row_sums);
  EXPECT_EQ(filler("type: 'bilinear'").kind, bilinear);
  EXPECT_THAT(bound(layer("s", "Scale", "data"))->parameters().find("s/0")->filler, fills(constant, 1, 0));
}

RC_GTEST_FIXTURE_PROP(CaffeLayers, PoolingRoundsUpUntilTheInputIsCoveredOrDownToWholeWindows, ()) {
  const int size = *rc::gen::inRange(1, 30);
  const int kernel = *rc::gen::inRange(1, size + 1);
  const int stride = *rc::gen::inRange(1, kernel + 1);
  const int pad = *rc::gen::inRange(0, kernel);
  const bool floor = *rc::gen::arbitrary<bool>();
  int windows = 1;
  for (int start = stride - pad; start < size; start += stride) {
    const int end = start + kernel;
    if (floor ? end <= size + pad : end - stride < size + pad) ++windows;
  }
  const auto options = fmt::format("pooling_param {{ kernel_size: {} stride: {} pad: {} round_mode: {} }}", kernel,
                                   stride, pad, floor ? "FLOOR" : "CEIL");
  const auto layers = bound(layer("p", "Pooling", "data", options), images({2, size, size}))->describe(Phase::test, 1);
  RC_ASSERT(layers.back().outputs.at(0).shape == (Shape{1, 2, windows, windows}));
}

TEST_F(CaffeLayers, CropsAreRandomInTrainingAloneButMirroringIsInBothPhases) {
  const auto model = bind_phases(load(R"(layer {
    type: 'Data' top: 'x' top: 'y' data_param { batch_size: 2 } transform_param { crop_size: 5 mirror: true } })"),
                                 images({8, 8}, ElementType::u8));
  for (const Phase phase : {Phase::train, Phase::test}) {
    const auto steps = ops_in<op::Preprocess>(model->build(phase, 3));
    ASSERT_EQ(steps.size(), 1U);
    EXPECT_TRUE(steps[0].mirror);
    EXPECT_EQ(steps[0].random_crop, phase == Phase::train);
    EXPECT_EQ(model->describe(phase, 3).at(0).outputs.at(0).shape, (Shape{3, 1, 5, 5}));
  }
}

TEST_F(CaffeLayers, MetricsCountTheSameAtAnyBatchSize) {
  const auto loss = [](std::string_view name, std::string_view options) {
    return layer(name, "SoftmaxWithLoss", "data", fmt::format("bottom: 'flat' loss_param {{ {} }}", options));
  };
  const auto model = bound(layer("flat", "Flatten", "label") + loss("valid", "ignore_label: -1") +
                               loss("batch", "normalization: BATCH_SIZE") + loss("none", "normalization: NONE") +
                               layer("unreported", "Softmax", "data") +
                               "layer { name: 'valid' type: 'EuclideanLoss' bottom: 'data' bottom: 'data' }",
                           {{"data", {3, 2, 5}}, {"label", {2, 5}, ElementType::u8}});
  for (const std::int64_t batch : {1, 4, 7}) {
    const auto metrics = model->build(Phase::train, batch).metrics;
    std::vector<std::pair<std::string, double>> counts;
    counts.reserve(metrics.size());
    for (const Metric& metric : metrics) counts.emplace_back(metric.name, metric.count_per_sample);
    using ::testing::Pair;
    ASSERT_THAT(counts, ElementsAre(Pair("valid", 10), Pair("batch", 1), Pair("none", 0.25), Pair("valid#2", 2)));
    EXPECT_TRUE(metrics[0].counts_valid_labels);
    ASSERT_TRUE(metrics[1].labels);
    EXPECT_EQ(metrics[1].labels->field, 1U);
    EXPECT_EQ(metrics[1].labels->classes, 3);
  }
}

TEST_F(CaffeLayers, TestingNeverChangesBatchNormsStatistics) {
  const auto model = bound(layer("n", "BatchNorm", "data", "batch_norm_param { use_global_stats: false }"));
  EXPECT_EQ(ops_in<op::Blend>(model->build(Phase::train, 2)).size(), 3U);
  EXPECT_EQ(ops_in<op::BatchNorm>(model->build(Phase::test, 2)).size(), 1U);
  EXPECT_EQ(ops_in<op::Blend>(model->build(Phase::test, 2)).size(), 0U);
}

}  // namespace
}  // namespace windlass::testing
