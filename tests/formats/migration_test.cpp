// The real program on files as Caffe's and CaffeOnSpark's users have them.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "support/process.hpp"
#include "support/scratch_folder.hpp"

namespace windlass::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kRecords = "tests/formats/parity/expected/records";

class Migration : public ::testing::Test {
 protected:
  /// Returns all that the program prints.
  std::string windlass(std::vector<std::string> arguments, int status = 0) const {
    arguments.insert(arguments.begin(), WINDLASS_PROGRAM);
    const Outcome outcome = run({.argv = arguments, .directory = directory_});
    EXPECT_EQ(outcome.status, status) << outcome;
    return outcome.out + outcome.err;
  }

  std::string train(std::vector<std::string> arguments, int status = 0) {
    out_ = folder_ / fmt::format("run{}", ++runs_);
    arguments.insert(arguments.begin(), {"train", "--iters", "1", "--batch", "2", "--threads", "1", "--out", out_});
    return windlass(arguments, status);
  }

  /// A classifier behind these data layers.
  std::string net(const std::string& inputs, const std::string& last = "scores") const {
    return folder_.write(last + ".prototxt", inputs + fmt::format(R"(
        layer {{ name: 'hidden' type: 'InnerProduct' bottom: 'x' top: 'h' inner_product_param {{ num_output: 3 weight_filler {{ type: 'xavier' }} }} }}
        layer {{ name: '{}' type: 'InnerProduct' bottom: 'h' top: 's' inner_product_param {{ num_output: 4 weight_filler {{ type: 'xavier' }} }} }}
        layer {{ type: 'SoftmaxWithLoss' bottom: 's' bottom: 'y' top: 'loss' }})",
                                                                  last));
  }

  static std::string data(const std::string& source, const std::string& rest = "", const std::string& transform = "") {
    return fmt::format(
        "layer {{ type: 'Data' top: 'x' top: 'y' data_param {{ source: '{}' batch_size: 4 }} {} transform_param {{ "
        "scale: 0.01 {} }} }}\n",
        source, rest, transform);
  }

  /// An LMDB of four images.
  std::string records(char channels, int side) const {
    const auto extents = [](const std::vector<int>& values) {
      std::string header{0, 0, 8, static_cast<char>(values.size())};
      for (const int value : values) header += {0, 0, static_cast<char>(value / 256), static_cast<char>(value % 256)};
      return header;
    };
    const auto name = fmt::format("{}x{}", int{channels}, side);
    std::string pixels(4L * channels * side * side, 0);
    for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<char>(i % 13);
    windlass({"convert", folder_.write(name + "-images-idx4-ubyte", extents({4, channels, side, side}) + pixels),
              "--labels", folder_.write(name + "-labels-idx1-ubyte", extents({4}) + std::string{0, 1, 0, 1}), "--out",
              folder_ / name});
    return folder_ / name;
  }

  ScratchFolder folder_;
  std::filesystem::path directory_;  // where the program runs; empty for the checkout
  std::string out_;
  int runs_ = 0;
};

TEST_F(Migration, FineTuningSaysWhatWasAndWasNotLoaded) {
  train({"--net", net(data(kRecords))});
  const auto said = train({"--net", net(data(kRecords), "renamed"), "--weights", out_ + "/model.caffemodel"});
  EXPECT_THAT(
      said,
      HasSubstr(
          "loaded: hidden\nnot in those weights, so starting afresh: renamed\nnot in the net, so left out: scores\n"));
}

TEST_F(Migration, AnAbsentMeanIsComputedAsCaffeWouldAndTravelsWithTheWeights) {
  const auto loss_with = [&](const std::string& mean) {
    const auto file = net(data(kRecords, "", "mean_file: '" + mean + "'"));
    train({"--net", file, "--data", kRecords});
    const auto said = windlass({"test", "--net", file, "--weights", out_ + "/model.caffemodel", "--threads", "1"});
    return std::stod(said.substr(said.rfind("loss: ") + 6));
  };
  const double with_caffes = loss_with("tests/formats/parity/expected/mean.binaryproto");
  const std::string without_mean = out_ + "/model.caffemodel";
  EXPECT_NEAR(loss_with("absent"), with_caffes, 1e-5);

  const auto file = net(data(kRecords, "", "mean_file: 'absent'"));
  EXPECT_THAT(train({"--net", file}, 2), HasSubstr("there is no mean file absent"));
  EXPECT_THAT(windlass({"test", "--net", file, "--weights", without_mean}, 2), HasSubstr("the weights hold no mean"));
}

TEST_F(Migration, TheTestNetOnHeldOutDataIsTheMainOne) {
  net(data("train", "include { phase: TRAIN } include { stage: 'seen' }") +
      data("held_out", "include { stage: 'new' }"));
  const auto solver = folder_.write("solver.prototxt",
                                    "net: 'scores.prototxt' base_lr: 0.01 lr_policy: 'fixed' test_iter: [1, 2] "
                                    "test_state { stage: 'seen' } test_state { stage: 'new' }");
  EXPECT_THAT(train({"--solver", solver, "--data", kRecords, "--val", kRecords}),
              ContainsRegex(" loss [0-9.]+, seen/loss [0-9.]+"));
  const auto said = train({"--solver", solver, "--data", kRecords});
  EXPECT_THAT(said, HasSubstr("none for validation (held_out cannot be read: give --val)"));
  EXPECT_THAT(said, Not(HasSubstr("seen/loss")));
}

TEST_F(Migration, AnIndexOutsideAnEmbeddingNamesItsSample) {
  const auto file = net(
      R"(layer { type: 'HDF5Data' top: 'words' top: 'label' hdf5_data_param { source: 'tests/formats/parity/expected/samples.h5' batch_size: 4 } }
      layer { type: 'Split' bottom: 'label' top: 'y' }
      layer { name: 'e' type: 'Embed' bottom: 'words' top: 'x' embed_param { input_dim: 2 num_output: 2 } })");
  EXPECT_THAT(train({"--net", file}, 2), ContainsRegex("samples.h5: row [0-9]+: 'words' is [2-6]"));
}

class StockMigration : public Migration {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(path("caffe"))) GTEST_SKIP() << "the stock files are not in " << path("");
    directory_ = folder_.path();  // the solvers' snapshots go there
  }

  static std::string path(const std::string& name) { return std::filesystem::absolute("../shared/data/" + name); }
};

TEST_F(StockMigration, TheSolversNeedOnlyData) {
  const auto digits = records(1, 28);
  for (const std::string name : {"solver", "solver_adam", "multistep_solver", "consolidated_solver"}) {
    train({"--solver", path("caffe/examples/mnist/lenet_" + name + ".prototxt"), "--data", digits});
  }
  train({"--solver", path("caffeonspark/lenet_memory_solver.prototxt"), "--data", digits});
  const auto photos = records(3, 32);
  for (const std::string folder : {"caffe/examples/cifar10", "caffeonspark"}) {
    train({"--solver", path(folder + "/cifar10_quick_solver.prototxt"), "--data", photos});
  }
  train({"--net", path("caffe/examples/hdf5_classification/train_val.prototxt"), "--data", digits});
}

TEST_F(StockMigration, CaffeNetNeedsOnlyData) {
  train({"--solver", path("caffe/models/bvlc_reference_caffenet/solver.prototxt"), "--data", records(3, 256)});
}

TEST_F(StockMigration, HdfsIsRefusedByName) {
  EXPECT_THAT(train({"--solver", path("caffeonspark/cifar10_quick_solver.prototxt")}, 2),
              ContainsRegex("hdfs dfs -get.*--data"));
}

}  // namespace
}  // namespace windlass::testing
