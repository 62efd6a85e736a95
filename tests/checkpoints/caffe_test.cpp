#include <fmt/format.h>

#include <filesystem>

#include "checkpoint/caffe_hdf5.hpp"
#include "runs.hpp"

namespace windlass::testing {
namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

namespace fs = std::filesystem;

constexpr std::string_view kParity = "tests/formats/parity";

struct Case {
  std::string solver;  // of the parity tests, whose `expected` has real Caffe's weights after ten steps
  std::string net;
  std::string ending;
};

void PrintTo(const Case& each, std::ostream* out) { *out << each.solver; }

/// Four steps are one epoch, so Caffe's rewinding of the data makes no difference there.
class CaffeSnapshot : public Runs, public ::testing::WithParamInterface<Case> {
 protected:
  CaffeSnapshot() {
    fs::create_directory_symlink(fs::absolute("tests"), folder_ / "tests");
    const std::string solver = contents(fmt::format("{}/solvers/{}.prototxt", kParity, GetParam().solver));
    folder_.write("plain.prototxt", solver + "snapshot_prefix: 'plain'");
    folder_.write("solver.prototxt", fmt::format("{} snapshot: 4 snapshot_prefix: 'made/net' snapshot_format: {}",
                                                 solver, GetParam().ending.empty() ? "BINARYPROTO" : "HDF5"));
  }

  void train_from_the_start(const std::string& options) const {
    succeed(1,
            fmt::format(
                "train --solver solver.prototxt --sharding round-robin --weights {}/expected/{}.initial.caffemodel {}",
                kParity, GetParam().net, options));
  }

  static std::string caffes_state() {
    return fmt::format("tests/checkpoints/caffe/{}_iter_4.solverstate{}", GetParam().solver, GetParam().ending);
  }

  SolverState read_state(const std::string& file) const {
    return GetParam().ending.empty() ? read_solverstate(folder_ / file)
                                     : read_hdf5_solverstate(folder_ / file, 1 << 20);
  }

  void expect_caffes_result(const std::string& file) const {
    const auto values_of = [&](const std::string& model) {
      std::vector<float> values;
      for (const SnapshotLayer& layer : layers_of_caffemodel(contents(model))) {
        for (const SnapshotBlob& blob : layer.blobs)
          values.insert(values.end(), blob.values.begin(), blob.values.end());
      }
      return values;
    };
    const auto expected = values_of(fmt::format("{}/expected/{}.caffemodel", kParity, GetParam().solver));
    ASSERT_FALSE(expected.empty());
    EXPECT_THAT(values_of(file), Pointwise(FloatNear(5e-5F), expected));
  }
};

TEST_P(CaffeSnapshot, OfRealCaffeContinuesAsCaffeDid) {
  const bool has_batch_norm = GetParam().net == "norms";  // which more workers would normalise in parts
  EXPECT_THAT(succeed(has_batch_norm ? 1 : 2, fmt::format("train --solver plain.prototxt --sharding round-robin "
                                                          "--global-batch 6 --out run --snapshot {}",
                                                          caffes_state())),
              HasSubstr("resuming at step 4"));
  expect_caffes_result("plain_iter_10.caffemodel");
}

TEST_P(CaffeSnapshot, OfOursHasWhatCaffesHas) {
  train_from_the_start("--keep 1");
  const SolverState ours = read_state("made/net_iter_4.solverstate" + GetParam().ending);
  const SolverState theirs = read_state(caffes_state());
  EXPECT_EQ(ours.iter, 4);
  EXPECT_EQ(ours.learned_net, "made/net_iter_4.caffemodel" + GetParam().ending);
  EXPECT_EQ(ours.current_step, theirs.current_step);
  ASSERT_EQ(ours.history.size(), theirs.history.size());
  for (std::size_t i = 0; i < ours.history.size(); ++i) {
    EXPECT_THAT(ours.history[i].values, Pointwise(FloatNear(1e-5F), theirs.history[i].values)) << i;
  }
}

TEST_P(CaffeSnapshot, OfOursIsContinuedByRealCaffe) {
  const char* peers = std::getenv("WINDLASS_PEERS");
  const char* home = std::getenv("HOME");
  const fs::path caffe =
      (peers != nullptr ? peers : fs::path(home != nullptr ? home : "") / ".cache/windlass-peers") / "caffe/bin/caffe";
  if (!fs::exists(caffe)) GTEST_SKIP() << caffe << " is not installed";
  train_from_the_start("");
  const Outcome outcome = run({.argv = {caffe, "train", "--solver", "plain.prototxt", "--snapshot",
                                        "made/net_iter_4.solverstate" + GetParam().ending},
                               .directory = folder_.path()});
  ASSERT_EQ(outcome.status, 0) << outcome;
  expect_caffes_result("plain_iter_10.caffemodel");
}

INSTANTIATE_TEST_SUITE_P(, CaffeSnapshot,
                         ::testing::Values(Case{"adam_sigmoid", "dense", ".h5"}, Case{"rmsprop_multistep", "dense"},
                                           Case{"norms", "norms"}, Case{"wiring", "wiring"}),
                         ::testing::PrintToStringParamName());

using CaffeSnapshots = Runs;

TEST_F(CaffeSnapshots, OfAnotherRunAreMovedAsideAndDamagedOnesAreNamed) {
  folder_.write("solver.prototxt", R"(net: "linear.prototxt" max_iter: 3 base_lr: 0.01 lr_policy: "fixed" momentum: 0.5
    snapshot_prefix: "net")");
  succeed(1, "train --solver solver.prototxt --out first");
  const Outcome second = windlass(1, "train --solver solver.prototxt --seed 2 --out second");
  EXPECT_THAT(second.err, HasSubstr("net_iter_3.caffemodel held another snapshot, which is now second/replaced/"));
  EXPECT_EQ(contents("net_iter_3.caffemodel"), contents("second/model.caffemodel"));
  int kept = 0;
  for (const auto& file : fs::recursive_directory_iterator(folder_ / "second/replaced")) {
    if (file.is_regular_file() && contents(file.path()) == contents("first/model.caffemodel")) ++kept;
  }
  EXPECT_EQ(kept, 1);

  const std::string resume = "train --solver solver.prototxt --iters 9 --snapshot ";
  expect_failure(windlass(1, resume + "net_iter_3.solverstate --optimizer adam"), 2, "it has 2 blobs of history, but");
  folder_.write("cut.solverstate", contents("net_iter_3.solverstate").substr(0, 300));
  folder_.write("cut.solverstate.h5", contents("val.h5").substr(0, 3000));
  for (const std::string file : {"cut.solverstate", "cut.solverstate.h5", "net_iter_3.caffemodel", "absent"}) {
    expect_failure(windlass(1, resume + file), 2, file + ": ");
  }
}

}  // namespace
}  // namespace windlass::testing
