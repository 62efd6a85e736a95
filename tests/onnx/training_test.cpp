// The program on the models of make_fixtures.py.

#include <fmt/format.h>

#include <cmath>
#include <filesystem>

#include "formats/onnx/file.hpp"
#include "train/program.hpp"

namespace windlass::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class Onnx : public Program {
 protected:
  Onnx() { std::filesystem::copy("tests/onnx/fixtures", folder_.path()); }

  onnx::File read(const std::string& name) const { return onnx::read_file(folder_ / name); }

  /// All the weights or all the running statistics of a model, by the names that `like` has.
  std::vector<float> values(const std::string& model, const onnx::File& like, bool statistics) const {
    const onnx::File file = read(model);
    std::vector<float> all;
    for (const auto& [name, array] : like.initializers) {
      if ((name.find("running_") != std::string::npos) != statistics || !array.is_float32()) continue;
      std::ranges::copy(file.initializers.at(name).floats, std::back_inserter(all));
    }
    return all;
  }

  /// The distance between two models, as a share of how far the second is from `start`.
  double apart(const std::string& model, const std::string& reference, const std::string& start,
               bool statistics = false) const {
    const onnx::File like = read(start);
    const auto expected = values(reference, like, statistics);
    return distance(values(model, like, statistics), expected) /
           (distance(values(start, like, statistics), expected) + 1e-30);
  }

  void expect_as_in_pytorch(const std::string& name, int ranks, const std::string& more = "") const {
    const auto notes = read(name + ".after.onnx").notes;
    const std::string run = fmt::format("run{}", ranks);
    succeed(ranks, fmt::format("train --net {0}.onnx --data {0}.h5 --val {0}.h5 --iters 10 --global-batch 8 --sharding "
                               "round-robin --val-every 0 --out {1} {2}{3}",
                               name, run, notes.at("options"), more));
    const double tolerance = std::max(kTolerance, 3 * std::stod(notes.at("gap")));
    for (const bool statistics : {false, true}) {
      const double share = apart(run + "/model.onnx", name + ".after.onnx", name + ".onnx", statistics);
      EXPECT_LT(share, tolerance) << ranks << " ranks";
      if (!statistics) fmt::print("{} on {} ranks: {:.1e} of the distance moved\n", name, ranks, share);
    }
    EXPECT_NEAR(summary(run)["validation"]["loss"].get<double>() / std::stod(notes.at("loss")), 1, tolerance);
  }

  // BatchNorm cancels one bias, whose gradient is then rounding alone. The usual epsilon would let Adam follow that.
  const std::string dropout_ =
      "train --net dropout.onnx --data stateful.h5 --loss mse --optimizer adamw --epsilon 1e-3 --lr 0.01 "
      "--schedule cosine --warmup 2 --iters 10 --global-batch 7 ";
};

class OnnxFamily : public Onnx, public ::testing::WithParamInterface<const char*> {};

TEST_P(OnnxFamily, AgreesWithPyTorchOnOneRankAndOnThree) {
  expect_as_in_pytorch(GetParam(), 1);
  expect_as_in_pytorch(GetParam(), 3);
}

TEST_P(OnnxFamily, AgreesWithPyTorchOnTheSimulatedGpu) {
  use("simulated_gpu");
  expect_as_in_pytorch(GetParam(), 1);
}

TEST_P(OnnxFamily, AgreesWithPyTorchOnCuda) {
  use("cuda");
  if (!IsSkipped()) expect_as_in_pytorch(GetParam(), 1);
}

INSTANTIATE_TEST_SUITE_P(, OnnxFamily,
                         ::testing::Values("resnet", "mobilenet", "unet", "volume", "transformer", "stateful", "dice",
                                           "masked", "idioms"),
                         [](const auto& each) { return each.param; });

TEST_F(Onnx, ServersApplyTheSameRules) { expect_as_in_pytorch("transformer", 3, " --servers 1"); }

TEST_F(Onnx, DropoutIsOnInTrainingAndTheSameOnAnyLayout) {
  succeed(1, dropout_ + "--out one");
  succeed(3, dropout_ + "--out three");
  succeed(1, dropout_ + "--out other --sharding round-robin --seed 2");
  succeed(1, dropout_ + "--out same_order --sharding round-robin");
  EXPECT_LT(apart("three/model.onnx", "one/model.onnx", "dropout.onnx"), kTolerance);
  EXPECT_GT(apart("other/model.onnx", "same_order/model.onnx", "dropout.onnx"), 0.05);
  for (const char* frozen : {"gain", "frozen.weight", "frozen_norm.running_mean"}) {
    EXPECT_EQ(read("three/model.onnx").initializers.at(frozen).floats,
              read("dropout.onnx").initializers.at(frozen).floats);
  }
}

TEST_F(Onnx, ARunContinuesFromACheckpointBitForBit) {
  succeed(1, dropout_ + "--out whole --checkpoint-every 4 --keep 5");
  succeed(1, "export whole/checkpoints/step-00000004 --out early.onnx");
  EXPECT_GT(apart("early.onnx", "whole/model.onnx", "dropout.onnx"), 0.1);
  std::filesystem::copy(folder_ / "whole", folder_ / "cut", std::filesystem::copy_options::recursive);
  for (const char* later : {"summary.json", "model.onnx", "checkpoints/step-00000008", "checkpoints/step-00000010"}) {
    std::filesystem::remove_all(folder_ / "cut" / later);
  }
  succeed(1, dropout_ + "--out cut");
  EXPECT_TRUE(contents("cut/model.onnx") == contents("whole/model.onnx"));
}

TEST_F(Onnx, ARunStartsFromTheWeightsOfAnother) {
  const std::string train = "train --net volume.onnx --data volume.h5 --loss mse --batch 20 --momentum 0 --lr 0.1 ";
  succeed(1, train + "--iters 4 --out whole");
  succeed(1, train + "--iters 2 --out first");
  succeed(1, train + "--iters 2 --weights first --out second");
  EXPECT_LT(apart("second/model.onnx", "whole/model.onnx", "volume.onnx"), kTolerance);
  expect_failure(windlass(1, train + "--weights dice.onnx"), 2, "has none of the weights of volume.onnx");
}

TEST_F(Onnx, AFeatureNeedsOnlyItsOwnInputs) {
  succeed(1, "train --net masked.onnx --data masked.h5 --loss output:loss --iters 1 --out run");
  const std::string predict = "predict run --data masked.h5 --bind target=absent --out p.csv";
  expect_failure(windlass(1, predict), 2, "no dataset 'absent'");
  expect_failure(windlass(1, predict + " --features cost"), 2, "the outputs are loss, mae");
  EXPECT_THAT(succeed(1, predict + " --features conv2d"), HasSubstr("conv2d 2x5x5"));
}

TEST_F(Onnx, AnOrdinaryExportIsRefusedUnlessTakenAsItIs) {
  const std::string train =
      "train --net resnet.plain1.onnx --data resnet.h5 --loss cross-entropy --lr 1e-6 --iters 2 --out run";
  expect_failure(windlass(2, train), 2, "windlass_torch.export(model, example, \"model.onnx\")");
  succeed(1, train + " --as-exported");
  std::filesystem::remove(folder_ / "resnet.plain1.onnx.data");
  EXPECT_THAT(succeed(1, "test run --data resnet.h5"), HasSubstr("accuracy: "));
}

TEST_F(Onnx, MistakesAreNamed) {
  const std::string train = "train --net transformer.onnx --iters 1 --data ";
  expect_failure(windlass(1, train + "transformer.h5"), 2, "give --loss");
  expect_failure(windlass(1, train + "transformer.h5 --loss huber"), 2, "expected cross-entropy, bce");
  expect_failure(windlass(1, train + "transformer.h5 --loss output:cost"), 2,
                 "no output 'cost'; the outputs are output");
  expect_failure(windlass(1, train + "transformer.h5 --loss mse"), 2, "samples of shape 3, which do not fit");
  expect_failure(windlass(1, train + "dice.h5 --loss mse"), 2, "no dataset 'tokens'");
  expect_failure(windlass(1, train + "resnet.h5 --loss mse"), 2, "takes samples of shape 6");
  expect_failure(windlass(1, train + "transformer.h5 --loss mse --schedule step:0:2"), 2, "--schedule step:0:2");
  expect_failure(windlass(1, "train --net dice.onnx --data dice.h5 --loss mse"), 2, "say which output");
  expect_failure(windlass(1, "test --net dice.onnx --data dice.h5"), 2, "give --loss or --metric");
  expect_failure(windlass(1, "train --net conv.prototxt --loss mse"), 2, "has losses of its own");
}

TEST_F(Onnx, InspectShowsModulesAndShapes) {
  EXPECT_THAT(succeed(1, "inspect unet.onnx --batch 5"),
              AllOf(HasSubstr("grow/ConvTranspose"), HasSubstr("output 5x3x8x8")));
}

}  // namespace
}  // namespace windlass::testing
