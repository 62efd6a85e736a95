// The real program against what real Caffe computed. parity/real_caffe.py makes the expected values.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "caffemodel.pb.h"
#include "storage/storage.hpp"
#include "support/process.hpp"
#include "support/scratch_folder.hpp"

namespace windlass::testing {
namespace {

using Scores = std::map<std::string, double>;
using Weights = std::map<std::string, std::vector<float>>;  // all the blobs of each layer

std::string parity(const std::string& name) { return "tests/formats/parity/" + name; }
std::string contents(const std::string& path) { return storage::read_file(path, 1U << 20U); }

struct Case {
  std::string name;
  std::string net;

  std::string solver_file() const { return parity("solvers/" + name + ".prototxt"); }
  std::string net_file() const { return parity("nets/" + net + ".prototxt"); }
  std::string initial_weights() const { return parity("expected/" + net + ".initial.caffemodel"); }
  std::string trained_weights() const { return parity("expected/" + name + ".caffemodel"); }
  Scores scores() const { return nlohmann::json::parse(contents(parity("expected/scores.json"))).at(name); }
};

void PrintTo(const Case& each, std::ostream* stream) { *stream << each.name; }

std::string output_of(const Command& command) {
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << outcome;
  return outcome.out;
}

std::string windlass(std::vector<std::string> arguments, int ranks = 1) {
  arguments.insert(arguments.begin(), WINDLASS_PROGRAM);
  if (arguments[1] != "convert") arguments.insert(arguments.end(), {"--threads", "1"});  // other tests run beside us
  return output_of(on_ranks(ranks, {arguments}));
}

/// Returns the trained model's path.
std::string train(const Case& each, const ScratchFolder& folder, std::vector<std::string> layout = {}, int ranks = 1) {
  layout.insert(layout.begin(), {"train", "--solver", each.solver_file(), "--weights", each.initial_weights(),
                                 "--sharding", "round-robin", "--out", folder / "run"});
  windlass(layout, ranks);
  return folder / "run/model.caffemodel";
}

Scores our_scores(const std::string& net, const std::string& weights) {
  Scores scores;
  std::istringstream lines(windlass({"test", "--net", net, "--weights", weights}));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string name;
    double value = 0;
    if (std::getline(words, name, ':') >> value) scores[name] = value;
  }
  return scores;
}

void expect_scores(const Scores& actual, const Scores& expected) {
  ASSERT_FALSE(expected.empty());
  for (const auto& [name, value] : expected) {
    EXPECT_THAT(actual, ::testing::Contains(::testing::Pair(name, ::testing::DoubleNear(value, 1e-4 * value))));
  }
}

Weights read_weights(const std::string& path) {
  caffemodel::Net net;
  EXPECT_TRUE(net.ParseFromString(contents(path)));
  Weights weights;
  for (const auto& layer : net.layer()) {
    for (const auto& blob : layer.blobs()) {
      auto& values = weights[layer.name()];
      values.insert(values.end(), blob.data().begin(), blob.data().end());
    }
  }
  return weights;
}

double distance(const std::vector<float>& a, const std::vector<float>& b) {
  EXPECT_EQ(a.size(), b.size());
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b.at(i), 2);
  return std::sqrt(sum);
}

/// Layer by layer, so that no large layer hides a small one. A layer that did not move must be exact.
void expect_caffes_weights(const Case& each, const std::string& path) {
  const Weights initial = read_weights(each.initial_weights());
  const Weights expected = read_weights(each.trained_weights());
  const Weights actual = read_weights(path);
  ASSERT_NE(expected, initial);
  for (const auto& [name, values] : expected) {
    EXPECT_LE(distance(actual.at(name), values), 1e-3 * distance(initial.at(name), values)) << name;
  }
}

/// Empty if Caffe is not installed.
std::string caffes_python() {
  const char* peers = std::getenv("WINDLASS_PEERS");
  const char* home = std::getenv("HOME");
  const auto folder = peers != nullptr ? peers : fmt::format("{}/.cache/windlass-peers", home != nullptr ? home : "");
  const auto python = folder + "/caffe/bin/python";
  return std::filesystem::exists(python) ? python : "";
}

constexpr const char* kNoCaffe = "real Caffe is in neither $WINDLASS_PEERS/caffe nor ~/.cache/windlass-peers/caffe";

Scores caffes_scores(const std::string& net, const std::string& weights) {
  return nlohmann::json::parse(output_of({{caffes_python(), parity("real_caffe.py"), "score", net, weights}}));
}

std::string name_of(const ::testing::TestParamInfo<Case>& info) { return info.param.name; }

class CaffeTraining : public ::testing::TestWithParam<Case> {};

TEST_P(CaffeTraining, TenStepsGiveCaffesWeights) {
  const ScratchFolder folder;
  expect_caffes_weights(GetParam(), train(GetParam(), folder));
}

INSTANTIATE_TEST_SUITE_P(Parity, CaffeTraining,
                         ::testing::ValuesIn(std::vector<Case>{{"sgd_step", "dense"},
                                                               {"nesterov_exp", "dense"},
                                                               {"adagrad_inv", "dense"},
                                                               {"rmsprop_multistep", "dense"},
                                                               {"adadelta_poly", "dense"},
                                                               {"adam_sigmoid", "dense"},
                                                               {"clipped_accumulated_l1", "dense"},
                                                               {"windows", "windows"},
                                                               {"norms", "norms"},
                                                               {"norms_accumulated", "norms"},
                                                               {"wiring", "wiring"},
                                                               {"wiring_clipped", "wiring"},
                                                               {"pixels", "pixels"},
                                                               {"axes", "axes"},
                                                               {"records", "records"},
                                                               {"elements", "elements"},
                                                               {"shapes", "shapes"},
                                                               {"regions", "regions"},
                                                               {"losses", "losses"},
                                                               {"recurrent", "recurrent"},
                                                               {"images", "images"},
                                                               {"v1", "v1"}}),
                         name_of);

TEST(CaffeOnRanks, AServerAndTwoWorkersGiveCaffesWeightsUnderEveryNormalization) {
  const ScratchFolder folder;
  const Case each{"pixels", "pixels"};
  expect_caffes_weights(each, train(each, folder, {"--servers", "1", "--global-batch", "5"}, 3));
}

TEST(CaffeOnRanks, WorkersDivideSequencesAndReshapedBatches) {
  for (const auto& [name, batch] : {std::pair{"recurrent", "24"}, {"shapes", "6"}}) {
    const ScratchFolder folder;
    expect_caffes_weights({name, name},
                          train({name, name}, folder, {"--global-batch", batch, "--micro-batch", "5"}, 2));
  }
}

TEST(CaffeWeights, AnHdf5SnapshotThatOmitsASharedBlobScoresTheSame) {
  const Case each{"v1", "v1"};
  expect_scores(our_scores(each.net_file(), each.trained_weights() + ".h5"), each.scores());
}

class CaffeScores : public ::testing::TestWithParam<Case> {};

TEST_P(CaffeScores, WeScoreCaffesModelAsItDoes) {
  expect_scores(our_scores(GetParam().net_file(), GetParam().trained_weights()), GetParam().scores());
}

INSTANTIATE_TEST_SUITE_P(Parity, CaffeScores,
                         ::testing::ValuesIn(std::vector<Case>{{"sgd_step", "dense"},
                                                               {"windows", "windows"},
                                                               {"norms", "norms"},
                                                               {"wiring", "wiring"},
                                                               {"pixels", "pixels"},
                                                               {"axes", "axes"},
                                                               {"records", "records"},
                                                               {"elements", "elements"},
                                                               {"shapes", "shapes"},
                                                               {"regions", "regions"},
                                                               {"losses", "losses"},
                                                               {"recurrent", "recurrent"},
                                                               {"images", "images"},
                                                               {"v1", "v1"}}),
                         name_of);

TEST(RealCaffe, ScoresOurModelsAsWeDo) {
  if (caffes_python().empty()) GTEST_SKIP() << kNoCaffe;
  for (const Case& each : {Case{"norms", "norms"}, Case{"wiring", "wiring"}}) {
    const ScratchFolder folder;
    const auto model = train(each, folder);
    expect_scores(our_scores(each.net_file(), model), caffes_scores(each.net_file(), model));
  }
}

TEST(RealCaffe, ReadsOurLmdb) {
  if (caffes_python().empty()) GTEST_SKIP() << kNoCaffe;
  const ScratchFolder folder;
  const Case each{"records", "records"};
  const auto original = parity("expected/records");
  windlass({"convert", original, "--out", folder / "copy.h5"});
  windlass({"convert", folder / "copy.h5", "--out", folder / "copy"});
  auto net = contents(each.net_file());
  net.replace(net.rfind(original), original.size(), folder / "copy");  // the test phase's source
  expect_scores(caffes_scores(folder.write("net.prototxt", net), each.trained_weights()), each.scores());
}

}  // namespace
}  // namespace windlass::testing
