// Which samples a run sees, and in what form.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "program.hpp"

namespace windlass::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

class SampleStream : public Program {
 protected:
  /// A net that does not learn. Each step's loss is (sum of the pixels)^2 / 2, which identifies its sample.
  void write_probe(std::string_view transform) const {
    folder_.write("probe.prototxt", data_layers(transform) + R"(
      layer { name: "sum" type: "InnerProduct" bottom: "data" top: "sum"
              inner_product_param { num_output: 1 weight_filler { value: 1 } } }
      layer { name: "loss" type: "EuclideanLoss" bottom: "sum" bottom: "label" top: "loss" })");
    folder_.write("solver.prototxt", R"(net: "probe.prototxt" base_lr: 1e-30 lr_policy: "fixed" display: 1)");
  }

  std::vector<double> pixel_sums(int ranks, const std::string& options, const std::string& run) const {
    succeed(ranks, "train --solver solver.prototxt --global-batch 1 " + options + " --out " + run);
    auto sums = losses(run);
    for (double& value : sums) value = std::round(std::sqrt(2 * value));
    return sums;
  }

  static Samples counting(const Shape& shape, std::int64_t count) {
    Samples samples{shape, std::vector<float>(element_count(shape) * count), std::vector<float>(count)};
    std::iota(samples.data.begin(), samples.data.end(), 1.0F);
    return samples;
  }
};

TEST_F(SampleStream, EachEpochHasEverySampleInANewOrderThatFollowsTheSeed) {
  write_probe("");
  const Samples samples = counting({1, 1, 1}, 12);
  write_hdf5(folder_ / "train.h5", samples);

  const auto seen = pixel_sums(1, "--epochs 2", "first");
  ASSERT_EQ(seen.size(), 24);
  EXPECT_TRUE(std::ranges::is_permutation(std::span(seen).first(12), samples.data));
  EXPECT_TRUE(std::ranges::is_permutation(std::span(seen).last(12), samples.data));
  EXPECT_FALSE(std::ranges::equal(std::span(seen).first(12), std::span(seen).last(12)));
  EXPECT_EQ(pixel_sums(2, "--epochs 2", "rerun"), seen);
  EXPECT_NE(pixel_sums(1, "--epochs 2 --seed 2", "reseeded"), seen);
  EXPECT_TRUE(std::ranges::equal(pixel_sums(1, "--epochs 1 --sharding round-robin", "in_order"), samples.data));
}

TEST_F(SampleStream, CropsOfOneImageVaryButNotWithTheThreadCount) {
  write_probe("crop_size: 1");
  write_hdf5(folder_ / "train.h5", counting({1, 8, 8}, 1));
  const auto corners = pixel_sums(1, "--iters 20 --threads 1", "one");
  EXPECT_GT(std::set(corners.begin(), corners.end()).size(), 10);
  EXPECT_EQ(pixel_sums(1, "--iters 20 --threads 3", "three"), corners);
}

TEST_F(SampleStream, SortedCompressedDataOfTenTimesTheCacheTrainsAsWellAsMixedData) {
  constexpr int kChunkRows = 32;
  constexpr int kChunks = 1280;  // of 8 KiB
  write_hdf5(folder_ / "sorted.h5", banded_images(kChunks * kChunkRows, true), kChunkRows);
  write_hdf5(folder_ / "mixed.h5", banded_images(kChunks * kChunkRows));
  write_hdf5(folder_ / "val.h5", banded_images(2000, false, 2));
  const std::string one_epoch = "train --net linear.prototxt --epochs 1 --global-batch 128 --cache 1 ";
  succeed(1, one_epoch + "--data mixed.h5 --out mixed");
  succeed(2, one_epoch + "--data sorted.h5 --out sorted");
  succeed(1, one_epoch + "--data sorted.h5 --sharding round-robin --out unshuffled");

  const auto score = [&](const char* run, const char* name) { return double{summary(run)["validation"][name]}; };
  EXPECT_GT(score("mixed", "accuracy"), 0.95);
  EXPECT_NEAR(score("sorted", "accuracy"), score("mixed", "accuracy"), 0.01);
  EXPECT_LT(score("sorted", "loss"), 1.1 * score("mixed", "loss"));
  EXPECT_GT(score("unshuffled", "loss"), 1.5 * score("mixed", "loss"));
  EXPECT_GE(summary("sorted")["chunks_read"], kChunks);
  EXPECT_LE(summary("sorted")["chunks_read"], 2 * kChunks);
}

TEST_F(SampleStream, LmdbAndHdf5GiveTheSameLosses) {
  succeed(1, "convert train.h5 --out train_lmdb");
  succeed(1, "train --net conv.prototxt --iters 10 --out hdf5");
  succeed(1, "train --net conv.prototxt --iters 10 --data train_lmdb --out lmdb");
  ASSERT_EQ(losses("hdf5").size(), 10);
  EXPECT_THAT(losses("lmdb"), Pointwise(DoubleNear(1e-6), losses("hdf5")));
}

}  // namespace
}  // namespace windlass::testing
