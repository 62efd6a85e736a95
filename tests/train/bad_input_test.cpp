#include <filesystem>
#include <limits>

#include "program.hpp"

namespace windlass::testing {
namespace {

namespace fs = std::filesystem;

using BadInput = Program;

struct Case {
  std::string arguments;
  std::string cause;
};

TEST_F(BadInput, OptionsAreRefusedWithTheReason) {
  folder_.write("no_loss.prototxt", data_layers() + R"(
    layer { name: "out" type: "InnerProduct" bottom: "data" top: "out" inner_product_param { num_output: 4 } })");
  folder_.write("endless.prototxt", R"(net: "conv.prototxt" base_lr: 0.1 lr_policy: "fixed")");
  const std::string train = "train --net linear.prototxt ";
  for (const auto& [arguments, cause] : std::vector<Case>{
           {"", "give a command"},
           {"trian", "'trian' is not a command"},
           {train + "--batch-size 3", "not expected: --batch-size 3: try --batch "},
           {train + "--epoch=3", "try --epochs "},
           {"train", "give --solver or --net"},
           {"test --net linear.prototxt", "a checkpoint or --weights"},
           {"inspect", "give a net or a data set"},
           {"inspect absent.prototxt", "absent.prototxt"},
           {"train --net no_loss.prototxt", "no loss"},
           {"train --solver endless.prototxt", "max_iter is missing"},
           {train + "--iters 5 --epochs 1", "excludes"},
           {train + "--batch 4 --global-batch 8", "excludes"},
           {train + "--batch 0", "--batch 0: expected a whole number from 1"},
           {train + "--iters 1.5", "--iters 1.5: expected a whole number"},
           {train + "--seed -1", "--seed -1: expected a whole number"},
           {train + "--lr nan", "--lr nan: expected a number above 0"},
           {train + "--momentum 1", "below 1"},
           {train + "--optimizer adagrad --momentum 0.9", "no momentum"},
           {train + "--optimizer rmsprop --beta2 0.5", "--beta2 is for"},
           {train + "--epsilon 0.1", "sgd and nesterov have none"},
           {train + "--optimizer lion", "expected sgd|nesterov|"},
           {train + "--val-every often", "or 'epoch'"},
           {train + "--epochs 1e30", "more than the limit"},
           {train + "--device cpu --precision bf16", "the CPU computes in fp32 only"},
           {train + "--sync bsp", "--servers"},
           {train + "--servers 1", "worker"},
           {train + "--val absent.h5", "absent.h5"},
           {train + "--weights train.h5", "train.h5"},
           {train + "--out train.h5", "not a folder"},
           {train + "--out train.h5/run", "train.h5"},
       }) {
    SCOPED_TRACE(arguments);
    expect_failure(windlass(1, arguments), 2, cause);
  }
  EXPECT_FALSE(fs::exists(folder_ / "runs"));
}

TEST_F(BadInput, AJobPrintsItsErrorOnce) {
  folder_.write("broken.prototxt", "layer {\n  name: 3 }");
  const std::string train = "train --net linear.prototxt ";
  for (const auto& [arguments, cause] : std::vector<Case>{
           {train + "--no-such-option", "--no-such-option"},
           {train + "--servers 3", "worker"},
           {train + "--servers 1 --sync allreduce", "allreduce"},
           {train + "--servers 1 --data absent.h5", "absent.h5"},
           {train + "--servers 1 --weights absent.caffemodel", "absent.caffemodel"},
           {train + "--servers 1 --out train.h5/run", "train.h5"},
           {"train --net broken.prototxt", "broken.prototxt:2"},
       }) {
    SCOPED_TRACE(arguments);
    expect_failure(windlass(3, arguments), 2, cause);
  }
  EXPECT_FALSE(fs::exists(folder_ / "runs"));
}

TEST_F(BadInput, RanksThatDisagreeAreRefusedAtTheStart) {
  const std::string train = "train --net linear.prototxt ";
  for (const auto& [arguments, cause] : std::vector<Case>{{"--servers 1", "servers"},
                                                          {"--iters 3", "the run's length"},
                                                          {"--push-every 2", "sync mode"},
                                                          {"--trace", "--trace"}}) {
    expect_failure(run(then_one_rank(on_ranks(2, command(train)), train + arguments)), 2, cause);
  }
}

TEST_F(BadInput, DataThatIsCutShortInMidRunIsNamed) {
  succeed(1, "convert train.h5 --out lmdb");
  Command job = command("train --net linear.prototxt --data lmdb --iters 100000000 --out run");
  job.argv.insert(job.argv.begin(), {"sh", "-c", R"("$@" & until [ -s run/metrics.jsonl ]; do sleep 0.1; done
                                                    : >lmdb/data.mdb; wait $!)",
                                     "sh"});
  expect_failure(run(job), 2, "lmdb/data.mdb: was cut short");
}

TEST_F(BadInput, ALabelThatIsNoClassIsNamedWithItsSample) {
  for (const float label : {4.0F, -1.0F, 1.5F, std::numeric_limits<float>::quiet_NaN()}) {
    Samples samples = banded_images(96);
    samples.labels[37] = label;
    write_hdf5(folder_ / "bad.h5", samples);
    expect_failure(windlass(1, "train --net linear.prototxt --data bad.h5"), 2, "bad.h5: row 37");
  }
  expect_failure(windlass(4, "train --net conv.prototxt --data bad.h5 --servers 1"), 2, "bad.h5: row 37");

  expect_failure(windlass(2, "train --net conv.prototxt --val bad.h5 --iters 2 --out run"), 2, "bad.h5: row 37");
  EXPECT_TRUE(fs::exists(folder_ / "run/model.caffemodel"));
  EXPECT_FALSE(fs::exists(folder_ / "run/summary.json"));
}

TEST_F(BadInput, ALossThatIsNotFiniteOnOneWorkerEndsTheJob) {
  Samples samples = banded_images(96);
  samples.data[37 * 64] = std::numeric_limits<float>::quiet_NaN();
  write_hdf5(folder_ / "train.h5", samples);
  expect_failure(windlass(3, "train --net linear.prototxt --servers 1 --sharding round-robin --out run"), 1,
                 "not finite at step 3");
  EXPECT_FALSE(fs::exists(folder_ / "run/model.caffemodel"));
}

TEST_F(BadInput, WeightsThatAreNotFiniteAreNeverSaved) {
  Samples samples = banded_images(96);
  for (float& pixel : samples.data) pixel *= 1e6F;
  write_hdf5(folder_ / "train.h5", samples);
  expect_failure(windlass(2, "train --net linear.prototxt --iters 1 --lr 1e38 --out run"), 1, "not finite at step 1");
  EXPECT_FALSE(fs::exists(folder_ / "run/model.caffemodel"));
}

}  // namespace
}  // namespace windlass::testing
