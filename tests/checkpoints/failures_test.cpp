#include <fmt/format.h>

#include <filesystem>
#include <limits>

#include "checkpoint/run_state.hpp"
#include "runs.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

namespace fs = std::filesystem;

using Failures = Runs;

// google/flax#1200: a temporary checkpoint that was left over broke the next run.
TEST_F(Failures, DamagedCheckpointsAreNamedAndLeftOversAreIgnored) {
  const std::string train = "train --net conv.prototxt --checkpoint-every 3 ";
  succeed(2, train + "--iters 12 --out whole");
  succeed(2, train + "--iters 9 --out run");
  fs::remove(folder_ / "run/summary.json");
  fs::remove(folder_ / "run/model.caffemodel");
  fs::create_directory(folder_ / checkpoint("run", 12));
  folder_.write(checkpoint("run", 12) + "/part-00001.h5", "half");
  folder_.write(checkpoint("run", 12) + "/part-00001.h5.receipt", "{");
  folder_.write("run/.model.caffemodel.partial-0badf00d", "half");
  folder_.write("run/metrics.jsonl", contents("run/metrics.jsonl") + R"({"step": 1)");
  const std::string flipped = checkpoint("run", 9) + "/part-00001.h5";
  std::string bytes = contents(flipped);
  bytes[bytes.size() - 9] ^= 1;
  folder_.write(flipped, bytes);
  fs::resize_file(folder_ / checkpoint("run", 6) / "checkpoint.json", 100);

  const Outcome outcome = windlass(2, train + "--iters 12 --out run");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(occurrences(outcome.err, flipped + ": is damaged"), 1) << outcome;
  EXPECT_EQ(occurrences(outcome.err, checkpoint("run", 6) + "/checkpoint.json: is damaged"), 1) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("resuming at step 3"));
  expect_same_model("run", "whole");
  EXPECT_THAT(steps("run"), ElementsAre(6, 9, 12));
  EXPECT_THAT(recorded("run", "loss", "step"), ::testing::ContainerEq(recorded("whole", "loss", "step")));
  EXPECT_FALSE(exists("run/.model.caffemodel.partial-0badf00d"));

  for (const std::int64_t step : steps("run")) fs::remove(folder_ / checkpoint("run", step) / "part-00000.h5");
  expect_failure(windlass(1, train + "--iters 15 --out run"), 2, "run: holds no intact checkpoint");
  EXPECT_THAT(steps("run"), ElementsAre(6, 9, 12));
}

TEST_F(Failures, AWriteThatFailsCostsNoEarlierCheckpoint) {
  const std::string train = "train --net linear.prototxt --val-every 0 --keep 1 --out run ";
  succeed(1, train + "--iters 2");
  // Files of 4 KiB hold the model, but not a checkpoint's part.
  const auto on_small_disk = [&](const std::string& options) {
    Command job = command(train + options);
    job.argv.insert(job.argv.begin(), {"bash", "-c", R"(trap '' XFSZ; ulimit -f 4; exec "$@")", "bash"});
    return run(job);
  };
  const Outcome finished = on_small_disk("--iters 6 --checkpoint-every 2");
  EXPECT_EQ(finished.status, 0) << finished;
  EXPECT_THAT(finished.err, HasSubstr("warning: step 4 has no checkpoint: "));
  EXPECT_THAT(finished.err, HasSubstr("File too large"));
  EXPECT_THAT(steps("run"), ElementsAre(2));
  EXPECT_FALSE(exists(checkpoint("run", 4)));

  expect_failure(on_small_disk("--iters 1000 --max-time 0.001s"), 1, "could not save a checkpoint");
  EXPECT_THAT(succeed(1, train + "--iters 8"), HasSubstr("resuming at step 2"));
}

struct Mode {
  std::string name;
  int ranks = 1;
  std::string options;
  std::string device = "cpu";
};

void PrintTo(const Mode& mode, std::ostream* out) { *out << mode.name; }

class NotFinite : public Runs, public ::testing::WithParamInterface<Mode> {
 protected:
  /// Row 41 is the last worker's in step 6, if there are two workers or one.
  Outcome train_with(const std::string& net, float value) {
    use(GetParam().device);
    Samples samples = banded_images(96);
    std::fill_n(samples.data.begin() + std::ptrdiff_t{41} * 64, 64, value);
    write_hdf5(folder_ / "odd.h5", samples);
    return windlass(GetParam().ranks,
                    fmt::format("train --net {} --data odd.h5 --sharding round-robin --global-batch 8 --iters 200 "
                                "--val-every 0 --checkpoint-every 5 --out run {}",
                                net, GetParam().options));
  }

  void expect_clean_checkpoint(const std::string& net) const {
    ASSERT_THAT(steps("run"), ElementsAre(5));
    for (const float weight : saved_model(net, checkpoint("run", 5)).weights) ASSERT_TRUE(std::isfinite(weight));
    EXPECT_FALSE(exists("run/model.caffemodel"));
  }
};

// ecmwf/WeatherGenerator#2724: only rank 0 looked for NaN.
TEST_P(NotFinite, ALossOnOneRankStopsAllAndNamesTheStepAndLayer) {
  folder_.write("net.prototxt", data_layers() + R"(
layer { name: "hidden" type: "InnerProduct" bottom: "data" top: "hidden"
        inner_product_param { num_output: 5 weight_filler { type: "constant" value: 0.01 } } }
layer { name: "square" type: "Eltwise" bottom: "hidden" bottom: "hidden" top: "square" eltwise_param { operation: PROD } }
layer { name: "scores" type: "InnerProduct" bottom: "square" top: "scores"
        inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" })");
  const Outcome outcome = train_with("net.prototxt", 1e30F);
  expect_failure(outcome, 1, "the loss is not finite at step 6, first in layer 'square'");
  expect_clean_checkpoint("net.prototxt");
  const auto failure = read_run_state(folder_ / "run").failure;
  ASSERT_TRUE(failure);
  EXPECT_EQ(failure->rank, GetParam().ranks - 1);
  EXPECT_THAT(outcome.err, HasSubstr(failure->cause));
}

TEST_P(NotFinite, AGradientIsFoundAlthoughTheLossIsFinite) {
  // TanH turns the infinite sum into 1, and its gradient of 0 times the input is NaN.
  folder_.write("net.prototxt", data_layers() + R"(
layer { name: "hidden" type: "InnerProduct" bottom: "data" top: "hidden"
        inner_product_param { num_output: 5 weight_filler { type: "constant" value: 0.1 } } }
layer { name: "tanh" type: "TanH" bottom: "hidden" top: "hidden" }
layer { name: "scores" type: "InnerProduct" bottom: "hidden" top: "scores" inner_product_param { num_output: 4 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" })");
  expect_failure(train_with("net.prototxt", std::numeric_limits<float>::infinity()), 1,
                 "a gradient or its update is not finite at step 6, first in layer 'hidden'");
  expect_clean_checkpoint("net.prototxt");
}

INSTANTIATE_TEST_SUITE_P(, NotFinite,
                         ::testing::Values(Mode{"alone"}, Mode{"servers", 4, "--servers 2"},
                                           Mode{"asp", 2, "--servers 1 --sync asp"},
                                           Mode{"gpu", 1, "", "simulated_gpu"}),
                         ::testing::PrintToStringParamName());

TEST_F(Failures, ASampleThatIsNotFiniteIsNamed) {
  Samples samples = banded_images(96);
  samples.data[std::size_t{41} * 64] = std::numeric_limits<float>::quiet_NaN();
  write_hdf5(folder_ / "odd.h5", samples);
  expect_failure(windlass(1, "train --net linear.prototxt --data odd.h5 --sharding round-robin --out run"), 1,
                 "whose input 'data' is not finite in odd.h5: row 41");

  // No work was saved, so the folder is free for the mended run.
  succeed(1, "train --net linear.prototxt --iters 2 --out run");
  EXPECT_FALSE(read_run_state(folder_ / "run").failure);
}

}  // namespace
}  // namespace windlass::testing
