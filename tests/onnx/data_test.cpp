// The program on ONNX models, with data as scientists keep it and with pictures.

#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <sstream>

#include "base/random.hpp"
#include "data/images/codec.hpp"
#include "data/writers.hpp"
#include "formats/onnx/file.hpp"
#include "train/program.hpp"

namespace windlass::testing {
namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Floats = std::vector<float>;

constexpr std::int64_t kFree = onnx::kFreeExtent;
constexpr std::int64_t kSide = 6;

class OnnxData : public Program {
 protected:
  /// A 1x1 convolution of x by the weights w, as `mixed`. The output is that or, if `pooled`, its mean by channel.
  void write_net(const Shape& sample, const Floats& weights, bool pooled = false) const {
    write_net_ending(sample, weights,
                     {{pooled ? "GlobalAveragePool" : "Identity", {"mixed"}, {"last"}},
                      {pooled ? "Flatten" : "Identity", {"last"}, {"output"}}});
  }

  void write_net_ending(const Shape& sample, const Floats& weights, const std::vector<onnx::NodeSpec>& nodes) const {
    const std::int64_t channels = sample.front();
    onnx::File file{.name = "net", .opset = 18, .inputs = {{"x", sample}}, .outputs = {{"output", Shape{}}}};
    file.inputs.front().shape->insert(file.inputs.front().shape->begin(), kFree);
    file.initializers["w"] = {{channels, channels, 1, 1}, onnx::Kind::real, weights};
    file.nodes = nodes;
    file.nodes.insert(file.nodes.begin(), {"Conv", {"x", "w"}, {"mixed"}});
    folder_.write("net.onnx", onnx::serialize(file));
  }

  void write_arrays(const std::string& name, const Shape& shape, const std::map<std::string, Floats>& arrays) const {
    Hdf5Contents contents{.rows = shape.front()};
    std::vector<const void*> values;
    for (const auto& [dataset, array] : arrays) {
      contents.fields.push_back({dataset, {shape.begin() + 1, shape.end()}});
      values.push_back(array.data());
    }
    const auto writer = create_hdf5(folder_ / name, contents);
    writer->append(contents.rows, values);
    writer->publish();
  }

  /// Of one colour, given as red, green and blue.
  void write_picture(const std::string& name, std::int64_t side, const std::array<std::uint8_t, 3>& colour) const {
    std::vector<std::uint8_t> pixels;
    for (std::int64_t i = 0; i < side * side; ++i) pixels.insert(pixels.end(), colour.rbegin(), colour.rend());
    std::filesystem::create_directories((folder_ / name).parent_path());
    folder_.write(name, name.ends_with("png") ? images::encode_png(pixels, {side, side})
                                              : images::encode_jpeg(pixels, {side, side}, 100));
  }

  /// The values of all samples, one after another.
  Floats predicted(const std::string& arguments, const char* feature = "output") const {
    std::filesystem::remove(folder_ / "out.jsonl");
    succeed(1, fmt::format("predict {} --features {} --out out.jsonl", arguments, feature));
    Floats all;
    std::istringstream lines(contents("out.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      std::ranges::copy(Json::parse(line).at(feature).get<Floats>(), std::back_inserter(all));
    }
    return all;
  }

  Floats weights(const std::string& run) const {
    return onnx::read_file(folder_ / run / "model.onnx").initializers.at("w").floats;
  }

  static Floats noise(std::int64_t count, std::uint64_t seed) {
    Floats values(count);
    for (std::int64_t i = 0; i < count; ++i) values[i] = 4 * RandomKey{}.fork(seed).unit(i) - 2;
    return values;
  }
};

// The next step follows from this one at the same place, so the rule is found only if both are cut and flipped alike.
TEST_F(OnnxData, AForecastIsTrainedTestedAndPredicted) {
  constexpr std::int64_t kSteps = 9;
  Floats u = noise(kSide * kSide, 1);
  Floats v = noise(kSide * kSide, 2);
  for (std::int64_t i = 0; i < (kSteps - 1) * kSide * kSide; ++i) {
    u.push_back(v[i]);
    v.push_back(-u[i]);
  }
  write_arrays("wind.h5", {kSteps, kSide, kSide}, {{"u", u}, {"v", v}, {"data", noise(std::ssize(u), 3)}});
  write_net({2, 4, 4}, {0, 0, 0, 0});
  succeed(
      2,
      "train --net net.onnx --data wind.h5 --val wind.h5 --bind x=u --bind x=v --bind output=u@+1 --bind output=v@+1 "
      "--normalize x=0,0:2,4 --patch 4x4 --flip 1,2 --loss mse --lr 1 --batch 4 --iters 200 --val-every 0 --out run");
  EXPECT_THAT(weights("run"), Pointwise(FloatNear(1e-3), Floats{0, 4, -2, 0}));
  EXPECT_LT(summary("run")["validation"]["loss"], 1e-6);
  EXPECT_THAT(succeed(1, "test run"), HasSubstr("samples: 8\n"));

  const Floats next = predicted("run");
  ASSERT_EQ(next.size(), kSteps * 2 * 4 * 4);
  EXPECT_NEAR(next.front(), v[kSide + 1], 1e-2);
  EXPECT_NEAR(next.back(), -u[u.size() - kSide - 2], 1e-2);
}

TEST_F(OnnxData, FilesOfOneSampleWithoutAChannelAxisGoByEitherName) {
  for (int i = 0; i < 4; ++i) {
    const Floats data = noise(kSide * kSide, i);
    Floats label = data;
    for (float& value : label) value *= 3;
    write_arrays(fmt::format("scan{}.h5", i), {kSide, kSide}, {{"data", data}, {"label", label}});
  }
  write_net({1, kFree, kFree}, {0});
  const std::string train = "train --net net.onnx --data scan*.h5 --sample-per-file --loss mse --lr 0.1 --iters 200 ";
  const std::map<std::string, float> gains{
      {"--normalize x=0:2", 6}, {"--normalize data=0:2", 6}, {"--bind data=label --bind label=data", 1.F / 3}};
  for (const auto& [options, gain] : gains) {
    std::filesystem::remove_all(folder_ / "run");
    succeed(1, train + options + " --batch 4 --out run");
    EXPECT_NEAR(weights("run").front(), gain, 1e-3) << options;
  }
}

TEST_F(OnnxData, NetCdfIsUnpackedAndWhatIsMissingBecomesTheMean) {
  std::filesystem::copy("tests/data/fixtures/climate.nc", folder_.path());
  write_net({1, 1, 3}, {2});
  EXPECT_EQ(predicted("--net net.onnx --data climate.nc --bind x=packed --normalize x=270:10"),
            (Floats{0.2, 0, 0.5, -2, 2, 0}));
}

TEST_F(OnnxData, AFinalSquashingIsUndoneWhateverRearrangesIt) {
  write_arrays("x.h5", {1, 2, 2, 2},
               {{"x", Floats{1, 1, 1, 1, 3, 3, 3, 3}}, {"label", Floats{1, 0, 1, 0, 1, 0, 1, 0}}});
  const auto loss = [&](const std::string& kind, const std::vector<onnx::NodeSpec>& nodes) {
    write_net_ending({2, 2, 2}, {1, 0, 0, 1}, nodes);
    std::filesystem::remove_all(folder_ / "run");
    succeed(1, "train --net net.onnx --data x.h5 --batch 1 --iters 1 --out run --loss " + kind);
    return losses("run").front();
  };
  const auto order = [](const std::vector<double>& axes) {
    return onnx::Attribute{onnx::Attribute::Form::integers, {{4}, onnx::Kind::integer, {}, axes}};
  };
  const onnx::NodeSpec channels_last{"Transpose", {"squashed"}, {"output"}, {{"perm", order({0, 2, 3, 1})}}};
  const onnx::Attribute second{onnx::Attribute::Form::integer, {{1}, onnx::Kind::integer, {}, {1}}};
  // The first channel, of score 1, is true everywhere; the second has a score of 3.
  EXPECT_NEAR(loss("bce", {{"Sigmoid", {"mixed"}, {"squashed"}}, channels_last}),
              (std::log1p(std::exp(-1)) + std::log1p(std::exp(3))) / 2, 1e-5);
  EXPECT_NEAR(loss("cross-entropy", {{"Softmax", {"mixed"}, {"squashed"}, {{"axis", second}}}, channels_last}),
              std::log1p(std::exp(2)), 1e-5);

  write_net({1, 2, 2}, {1});
  write_arrays("one.h5", {1, 2, 2}, {{"x", Floats(4)}, {"label", Floats(4)}});
  expect_failure(windlass(1, "train --net net.onnx --data one.h5 --loss cross-entropy --iters 1"), 2, "use --loss bce");
}

TEST_F(OnnxData, WhatAFunctionCutsOffHasNoGradientHoweverSteepWhatFollows) {
  write_arrays("x.h5", {1, 1, 1, 2}, {{"x", Floats{4, -4}}});
  const onnx::NodeSpec zero{
      "Constant", {}, {"zero"}, {{"value_float", {onnx::Attribute::Form::real, {{1}, onnx::Kind::real, {0}}}}}};
  const std::vector<onnx::NodeSpec> cuts{
      {"Relu", {"mixed"}, {"cut"}}, {"Max", {"mixed", "zero"}, {"cut"}}, {"Max", {"zero", "mixed"}, {"cut"}}};
  for (const onnx::NodeSpec& cut : cuts) {
    write_net_ending({1, 1, 2}, {1},
                     {zero,
                      cut,
                      {"Sqrt", {"cut"}, {"root"}},
                      {"Pow", {"cut", "zero"}, {"one"}},
                      {"Mul", {"root", "one"}, {"output"}}});
    std::filesystem::remove_all(folder_ / "run");
    succeed(1, "train --net net.onnx --data x.h5 --loss output:output --batch 1 --iters 1 --lr 0.1 --out run");
    EXPECT_THAT(weights("run"), Pointwise(FloatNear(1e-6), Floats{0.95})) << cut.type;
  }
}

TEST_F(OnnxData, NormalisingHoldsUnderEitherNameOfTheInput) {
  write_net({1, 1, 2}, {1});
  for (const std::string name : {"x", "data", "u"}) write_arrays(name + ".h5", {1, 1, 1, 2}, {{name, Floats{9, 3}}});
  for (const char* name : {"x", "data"}) {
    for (const char* data : {"x.h5", "data.h5", "u.h5 --bind x=u", "u.h5 --bind data=u"}) {
      EXPECT_EQ(predicted(fmt::format("--net net.onnx --normalize {}=1:2 --data {}", name, data)), (Floats{4, 1}))
          << name << " in " << data;
    }
  }
}

TEST_F(OnnxData, ConvertedValidationDataMustNumberItsClassesAsTrainingDoes) {
  for (const char* name : {"all/a/1.png", "all/b/1.png", "all/c/1.png", "some/b/1.png", "some/c/1.png"})
    write_picture(name, 8, {9, 9, 9});
  write_net({3, 8, 8}, Floats(9), true);
  succeed(1, "convert all --out all.h5");
  succeed(1, "convert some --out some.h5");
  const std::string train = "train --net net.onnx --loss cross-entropy --iters 1 --data all.h5 --out run --val ";
  expect_failure(windlass(1, train + "some.h5"), 2, "numbers the class \"b\" otherwise");
  succeed(1, "convert some --classes all.h5 --out aligned.h5");
  succeed(1, train + "aligned.h5");
  EXPECT_EQ(contents("run/classes.txt"), "a\nb\nc\n");
}

TEST_F(OnnxData, PicturesBecomeWhatTorchvisionMakesOfThem) {
  write_picture("photos/a/one.png", 12, {255, 102, 51});
  write_net({3, 8, 8}, {1, 0, 0, 0, 1, 0, 0, 0, 1}, true);
  succeed(1, "convert photos --out encoded");
  succeed(1, "convert photos --resize 8x8 --out raw");
  succeed(1, "convert photos --resize 8x8 --channels rgb --out raw_rgb");
  succeed(1, "convert raw_rgb --out copied");
  succeed(1, "convert raw_rgb --channels bgr --out turned");
  for (const char* data : {"photos", "photos --resize 10", "encoded", "raw", "raw_rgb", "raw_rgb/data.mdb",
                           "raw_rgb --channels rgb", "copied", "turned"}) {
    EXPECT_THAT(predicted(fmt::format("--net net.onnx --data {}", data)),
                Pointwise(FloatNear(1e-5), Floats{1, 0.4, 0.2}))
        << data;
  }
  const std::string photos = "--net net.onnx --data photos ";
  EXPECT_THAT(predicted(photos + "--mean 0,51,102"), Pointwise(FloatNear(1e-5), Floats{1, 0.2, -0.2}));
  EXPECT_EQ(predicted(photos + "--channels bgr --mean 1,2,5 --scale 2"), (Floats{100, 200, 500}));
  expect_failure(windlass(1, "predict " + photos + "--mean 0.485,0.456,0.406 --out p.csv"), 2, "from 0 to 255");
}

TEST_F(OnnxData, ShrinkingTakesInEveryPixelAsPillowDoes) {
  std::vector<std::uint8_t> stripes(32 * 32);
  for (std::size_t i = 0; i < stripes.size(); i += 4) stripes[i] = 255;  // in columns that OpenCV's filter never reads
  folder_.write("photos/stripes.png", images::encode_png(stripes, {32, 32}));
  write_net({3, 8, 8}, {1, 0, 0, 0, 1, 0, 0, 0, 1}, true);
  EXPECT_THAT(predicted("--net net.onnx --data photos"), Pointwise(FloatNear(0.02), Floats(3, 0.25)));
}

TEST_F(OnnxData, ClassFoldersOfJpegsTrain) {
  for (int i = 0; i < 4; ++i) {
    write_picture(fmt::format("photos/blue/{}.jpg", i), 12 + i, {20, 40, 200});
    write_picture(fmt::format("photos/red/{}.jpg", i), 16 - i, {200, 40, 20});
  }
  write_net({3, 8, 8}, Floats(9), true);
  succeed(
      1,
      "train --net net.onnx --data photos --val photos --resize 10 --crop 8 --mirror --mean 124,116,104 --scale 0.017 "
      "--loss cross-entropy --batch 4 --iters 10 --out run");
  EXPECT_GT(weights("run")[3], 0.1) << "red, the first channel, speaks for the second class";
  EXPECT_THAT(succeed(1, "test run"), HasSubstr("accuracy: 1 (8 of 8)"));
  EXPECT_EQ(predicted("run --data photos/red/0.jpg", "mixed").size(), 3 * 8 * 8);
}

TEST_F(OnnxData, PicturesAreNotSilentlyUnlikeTheArraysOfTraining) {
  write_picture("photos/a/one.png", 8, {255, 102, 51});
  write_net({3, 8, 8}, Floats(9, 0.001F), true);
  succeed(1, "convert photos --out photos.h5");
  succeed(1, "train --net net.onnx --data photos.h5 --loss cross-entropy --lr 1e-6 --iters 1 --out run");
  expect_failure(windlass(1, "predict run --data photos --out p.csv"), 2, "Give --scale");
  EXPECT_EQ(predicted("run --data photos --scale 1 --channels bgr"), predicted("run --data photos.h5"));
}

}  // namespace
}  // namespace windlass::testing
