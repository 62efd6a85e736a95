#include <fmt/format.h>
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <map>
#include <set>

#include "data/convert.hpp"
#include "data/images/view.hpp"
#include "data/loader.hpp"
#include "data/thread_pool.hpp"
#include "forked_host.hpp"
#include "generators.hpp"
#include "image_helpers.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr RandomKey kKey{7};

/// Sample 0 as it is seen at this place of the stream.
std::vector<float> seen_at(const Dataset& data, std::int64_t position) {
  const Field& image = data.fields().front();
  std::vector<float> array(element_count(image.shape));
  float label = 0;
  const std::int64_t sample = 0;
  const std::array starts{reinterpret_cast<std::byte*>(array.data()), reinterpret_cast<std::byte*>(&label)};
  data.read_at({&sample, 1}, {&position, 1}, std::span(starts).first(data.fields().size()));
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(array.data());
  return image.type == ElementType::u8 ? std::vector<float>(bytes, bytes + array.size()) : array;
}

class Augmentation : public ::testing::Test {
 protected:
  static std::unique_ptr<Dataset> training(const std::string& location, const std::vector<std::string>& flags) {
    return open_source({.locations = {location}, .images = image_options(flags), .augmentation = kKey});
  }

  ScratchFolder folder;
  std::string png = folder.write("a.png", ruled_png({4, 5}, 9));
};

TEST_F(Augmentation, APaddedCropTakesEveryPlaceAndBothWaysRoundEvenly) {
  const auto data = training(png, {"--pad", "1", "--crop", "4", "--mirror", ""});
  EXPECT_TRUE(data->is_augmented());
  std::map<std::vector<float>, int> counts;
  for (int position = 0; position < 2400; ++position) ++counts[seen_at(*data, position)];
  EXPECT_EQ(counts.size(), 3 * 4 * 2);
  for (int view = 0; view < 24; ++view) {
    std::vector<float> expected;
    for (int i = 0; i < 48; ++i) {
      const int row = i / 4 % 4 + view % 3;
      const int column = (view >= 12 ? 3 - i % 4 : i % 4) + view / 3 % 4;
      const bool inside = row >= 1 && row <= 4 && column >= 1 && column <= 5;
      expected.push_back(inside ? std::array{row, column, 9}[i / 16] : 0);
    }
    EXPECT_NEAR(counts[expected], 100, 40) << view;
  }
}

TEST_F(Augmentation, ValidationTakesTheCentreAndNeverFlips) {
  const auto data = open_images(png, {"--pad", "1", "--crop", "1x2", "--mirror", ""});
  EXPECT_FALSE(data->is_augmented());
  for (int position = 0; position < 20; ++position)
    EXPECT_THAT(seen_at(*data, position), ElementsAre(2, 2, 2, 3, 9, 9));
}

TEST_F(Augmentation, RawRecordsAndHdf5AreTreatedAsTheirEncodedImages) {
  for (const auto* name : {"db", "a.h5"}) {
    convert({.inputs = {png}, .out = folder / name, .encoding = Encoding::raw});
    for (const std::vector<std::string>& flags : {std::vector<std::string>{"--pad", "2", "--mirror", ""},
                                                  {"--resize", "7", "--crop", "6", "--channels", "rgb"},
                                                  {"--random-resized-crop", "0.2", "--crop", "3"}}) {
      const auto raw = training(folder / name, flags);
      const auto encoded = training(png, flags);
      for (int position = 0; position < 20; ++position) {
        EXPECT_THAT(seen_at(*raw, position),
                    ::testing::Pointwise(::testing::FloatNear(1), seen_at(*encoded, position)));
      }
    }
  }
}

TEST_F(Augmentation, FloatsAreCroppedAndFlippedButNotResized) {
  write_hdf5(Synthetic(2, {1, 2, 3}), folder / "floats.h5");
  const auto data = training(folder / "floats.h5", {"--crop", "2", "--mirror", ""});
  std::set<std::vector<float>> seen;
  for (int position = 0; position < 50; ++position) seen.insert(seen_at(*data, position));
  EXPECT_EQ(seen, (std::set<std::vector<float>>{{0, 1, 3, 4}, {1, 0, 4, 3}, {1, 2, 4, 5}, {2, 1, 5, 4}}));
  EXPECT_THAT(refusal([&] { values(*open_images(folder / "floats.h5", {"--resize", "4"}), 0); }), HasSubstr("floats"));
}

TEST_F(Augmentation, TheMeanIsSubtractedAndThenEachChannelIsScaled) {
  const auto data = open_images(png, {"--crop", "1", "--mean", "1,2,3", "--scale", "0.5"});
  EXPECT_THAT(values(*data, 0), ElementsAre(0.5, 0.5, 3));
  EXPECT_THAT(refusal([&] { open_images(png, {"--mean", "1,2"}); }), HasSubstr("--mean has 2 values"));
}

TEST_F(Augmentation, WhatTheNetSaysCompletesTheOptions) {
  const auto shape = [&](const std::string& location, const NetInput& net, const std::vector<std::string>& flags = {}) {
    return open_source({.locations = {location}, .images = image_options(flags), .net = net})->fields()[0].shape;
  };
  EXPECT_EQ(shape(png, {.crop = {3, 3}}), (Shape{3, 3, 3}));
  EXPECT_EQ(shape(png, {.crop = {3, 3}, .mean_image = true}), (Shape{3, 4, 5}));
  EXPECT_EQ(shape(png, {.channels = 1}), (Shape{1, 4, 5}));
  EXPECT_EQ(shape(png, {.declared = {1, 6, 7}}), (Shape{1, 6, 7}));
  EXPECT_EQ(shape(png, {.declared = {3, 6, 7}}, {"--resize", "8"}), (Shape{3, 6, 7}));
  EXPECT_THAT(refusal([&] { shape(png, {.crop = {5, 5}}); }), HasSubstr("a.png: is 4x5 pixels, too small for a crop"));
  EXPECT_THAT(refusal([&] { shape(png, {}, {"--random-resized-crop", "0.5"}); }), HasSubstr("give --crop"));
  folder.write("b.png", ruled_png({5, 4}));
  EXPECT_EQ(shape(folder.path(), {.crop = {3, 3}, .mean_image = true}), (Shape{3, 3, 3}));
  EXPECT_THAT(refusal([&] { shape(folder.path(), {}); }), HasSubstr("b.png: gives a sample of 3x5x4, but the first"));
}

TEST_F(Augmentation, AStepIsTheSameOnAnyNumberOfWorkersAndThreads) {
  for (int i = 0; i < 9; ++i) folder.write(fmt::format("set/{}/{}.png", i % 2, i), ruled_png({20 + i, 30 - i}, i));
  const auto stream = [&](int workers, int threads, std::uint64_t seed) {
    std::map<std::int64_t, std::int64_t> sums;
    const auto found = on_forked_host(workers, [&](HostGroup& host, WorkerPlace worker) {
      const DataSource source{.locations = {folder / "set"},
                              .images = {.crop = {8, 8}, .least_area = 0.08F, .mirror = true},
                              .augmentation = RandomKey{seed}};
      const auto data = open_dataset(source, host, {.threads = threads});
      Loader loader(*data, Schedule::training(*data, Sharding::shuffle, 1, 7, worker));
      Numbers pairs;
      for (int step = 0; step < 4; ++step) {
        const Batch& batch = loader.next();
        for (std::int64_t row = 0; row < batch.size(); ++row) {
          const std::string_view pixels(reinterpret_cast<const char*>(&batch.field(0)[row * 192]), 192);
          pairs.insert(pairs.end(), {batch.positions()[row], static_cast<std::int64_t>(kKey.fork(pixels).bits)});
        }
      }
      return pairs;
    });
    for (const Numbers& pairs : found) {
      for (std::size_t i = 0; i < pairs.size(); i += 2) sums[pairs[i]] = pairs[i + 1];
    }
    return sums;
  };
  const auto alone = stream(1, 1, 1);
  EXPECT_EQ(alone.size(), 28);
  EXPECT_EQ(stream(3, 4, 1), alone);
  EXPECT_NE(stream(1, 1, 2), alone);
}

RC_GTEST_PROP(RandomPart, LiesInsideTheImage, (std::uint64_t seed)) {
  const ImageSize image{between(1, 3000), between(1, 3000)};
  const auto view = images::choose_view({.crop = {8, 9}, .least_area = 0.08F}, image, RandomKey{seed});
  RC_ASSERT(!view.rows.source.empty() && overlap(view.rows.source, {0, image.height}) == view.rows.source);
  RC_ASSERT(!view.columns.source.empty() && overlap(view.columns.source, {0, image.width}) == view.columns.source);
}

TEST(RandomPart, HasTheAreaAndProportionsOfTorchvisions) {
  double area = 0;
  double proportions = 0;
  constexpr int kDraws = 20'000;
  for (int i = 0; i < kDraws; ++i) {
    const auto view = images::choose_view({.crop = {224, 224}, .least_area = 0.08F}, {375, 500}, kKey.fork(i));
    const auto height = static_cast<double>(view.rows.source.size());
    const auto width = static_cast<double>(view.columns.source.size());
    area += height * width / (375 * 500) / kDraws;
    proportions += width / height / kDraws;
  }
  // The means of 50,000 draws of RandomResizedCrop.get_params.
  EXPECT_NEAR(area, 0.433, 0.006);
  EXPECT_NEAR(proportions, 1.044, 0.006);
}

TEST(ImageFlags, AreWrittenAsTheyAreReadAndBadValuesAreRefused) {
  const auto options = image_options({"--image-root",
                                      "a b",
                                      "--classes",
                                      "c",
                                      "--channels",
                                      "rgb",
                                      "--resize",
                                      "3x4",
                                      "--pad",
                                      "2",
                                      "--crop",
                                      "5",
                                      "--random-resized-crop",
                                      "0.08",
                                      "--mirror",
                                      "",
                                      "--mean",
                                      "1.5,-2",
                                      "--scale",
                                      "0.00390625"});
  ImageOptions again;
  for (const auto& [flag, value] : image_flags(options)) set_image_option(again, flag, value);
  EXPECT_EQ(again, options);
  for (const auto* bad : {"", "0", "3x", "x3", "1x2x3", "-4", "99999", "2.5"}) {
    EXPECT_THAT(refusal([&] { image_options({"--resize", bad}); }), HasSubstr("expected N or HEIGHTxWIDTH")) << bad;
  }
}

TEST(ThreadPool, RunsEachTaskOnceAndReportsTheFirstFailure) {
  ThreadPool pool(4);
  for (int round = 0; round < 100; ++round) {
    std::vector<int> runs(round);
    pool.run(runs.size(), [&](std::size_t i) { ++runs[i]; });
    EXPECT_EQ(runs, std::vector<int>(round, 1));
    const auto fail_from_seven = [](std::size_t i) {
      if (i >= 7) throw InputError(std::to_string(i));
    };
    EXPECT_EQ(refusal([&] { pool.run(50, fail_from_seven); }), "7");
  }
}

}  // namespace
}  // namespace windlass::testing
