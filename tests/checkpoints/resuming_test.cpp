#include <fmt/format.h>

#include <filesystem>

#include "checkpoint/run_state.hpp"
#include "runs.hpp"

namespace windlass::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

namespace fs = std::filesystem;

struct Layout {
  std::string name;
  int ranks = 1;
  std::string options;
  std::string device = "cpu";
};

void PrintTo(const Layout& layout, std::ostream* out) { *out << layout.name; }

class SameLayout : public Runs, public ::testing::WithParamInterface<Layout> {};

// BVLC/caffe#1059: resuming rewound the data. An epoch is 6 steps, or 3, so both halves cross its end and validate.
TEST_P(SameLayout, SevenStepsAndThirteenAreTwentyBitForBit) {
  const auto& [name, ranks, options, device] = GetParam();
  use(device);
  const std::string train = "train --net norm.prototxt --batch 16 --checkpoint-every 7 " + options;
  succeed(ranks, train + " --iters 20 --out whole");
  succeed(ranks, train + " --iters 7 --out halves");
  EXPECT_THAT(succeed(ranks, train + " --iters 20 --out halves"), HasSubstr("resuming at step 7"));
  expect_same_model("halves", "whole");
  EXPECT_EQ(summary("halves")["validation"], summary("whole")["validation"]);
  EXPECT_EQ(summary("halves")["resumed_at"], 7);
  EXPECT_EQ(summary("halves")["samples"].get<int>() * 20, summary("whole")["samples"].get<int>() * 13);
}

INSTANTIATE_TEST_SUITE_P(
    , SameLayout,
    ::testing::Values(Layout{"alone", 1, "--optimizer adam"}, Layout{"allreduce", 2, "--clip-norm 0.5"},
                      Layout{"servers", 4, "--servers 2 --optimizer adadelta"},
                      Layout{"outer_step", 2, "--optimizer adam --average --push-every 2 --outer-lr 0.7"},
                      Layout{"one_stale_worker", 2, "--servers 1 --sync ssp --optimizer adam"},
                      Layout{"gpus", 2, "--optimizer adam", "simulated_gpu"}),
    ::testing::PrintToStringParamName());

using Resuming = Runs;

// deepspeedai/DeepSpeed#2898: a checkpoint refused a new number of ranks.
TEST_F(Resuming, AnotherLayoutOrDeviceGivesTheSameModel) {
  const std::string train = "train --net conv.prototxt --optimizer adam --val-every 0 ";
  succeed(1, train + "--iters 0 --out start");
  succeed(1, train + "--global-batch 32 --iters 10 --out whole");
  succeed(6, train + "--servers 2 --iters 4 --out saved");
  const auto finish = [&](int ranks, const std::string& run, const std::string& options) {
    fs::copy(folder_ / "saved", folder_ / run, fs::copy_options::recursive);
    succeed(ranks, fmt::format("{} --iters 10 --out {} {}", train, run, options));
    EXPECT_LT(disagreement("conv.prototxt", run, "whole", "start"), kTolerance) << run;
    EXPECT_EQ(summary(run)["global_batch"], 32) << run;
    EXPECT_EQ(Json::parse(contents(checkpoint(run, 10) + "/checkpoint.json"))["micro_batch"], 8) << run;
  };
  finish(5, "three_servers", "--servers 3");
  finish(1, "alone", "");
  use("simulated_gpu");
  finish(1, "gpu", "");

  // And back from the GPU.
  succeed(1, train + "--global-batch 32 --iters 4 --out from_gpu");
  use("cpu");
  succeed(1, train + "--iters 10 --out from_gpu");
  EXPECT_LT(disagreement("conv.prototxt", "from_gpu", "whole", "start"), kTolerance);
}

TEST_F(Resuming, FewerWorkersAccumulateSoThatBatchNormSeesTheSameSamples) {
  const std::string train = "train --net norm.prototxt --batch 16 --val-every 0 ";
  succeed(1, train + "--iters 0 --out start");
  succeed(2, train + "--iters 10 --out whole");
  succeed(2, train + "--iters 4 --out halves");
  succeed(1, train + "--iters 10 --out halves");
  EXPECT_LT(disagreement("norm.prototxt", "halves", "whole", "start"), kTolerance);
}

TEST_F(Resuming, TheSolversHistoryCarriesOverBetweenSyncModes) {
  // With one worker, every mode is plain training.
  const std::string train = "train --net conv.prototxt --optimizer adam --val-every 0 ";
  succeed(1, train + "--iters 0 --out start");
  succeed(1, train + "--iters 10 --out whole");
  succeed(1, train + "--iters 3 --out mixed");
  succeed(2, train + "--iters 7 --servers 1 --sync asp --out mixed");
  succeed(1, train + "--iters 10 --out mixed");
  EXPECT_LT(disagreement("conv.prototxt", "mixed", "whole", "start"), kTolerance);
}

TEST_F(Resuming, AnotherBatchGoesOnFromTheSamePlaceInTheData) {
  succeed(1, "train --net linear.prototxt --epochs 1 --out run");
  EXPECT_THAT(succeed(1, "train --net linear.prototxt --epochs 3 --batch 32 --out run"),
              HasSubstr("where the global batch was 8"));
  EXPECT_EQ(summary("run")["iterations"], 12 + 6);
  EXPECT_EQ(summary("run")["epochs"], 3);
  EXPECT_THAT(recorded("run", "validation", "step"), ElementsAre(12, 15, 18));
}

TEST_F(Resuming, AFinishedRunIsLeftAsItIsAndItsResultsOutliveAnExtension) {
  const std::string train = "train --net linear.prototxt --out run --keep 2 --checkpoint-every 2 --iters ";
  succeed(1, train + "7");
  EXPECT_THAT(steps("run"), ElementsAre(6, 7));
  const std::string model = contents("run/model.caffemodel");
  const std::string first_summary = contents("run/summary.json");
  const auto changed = fs::last_write_time(folder_ / "run");

  EXPECT_THAT(succeed(2, train + "7"), HasSubstr("run is already finished, after 7 steps"));
  expect_failure(windlass(1, train + "5"), 2, "run is already at step 7, beyond the 5");
  EXPECT_EQ(fs::last_write_time(folder_ / "run"), changed);
  EXPECT_EQ(contents("run/summary.json"), first_summary);

  succeed(1, train + "9");
  EXPECT_THAT(steps("run"), ElementsAre(8, 9));
  EXPECT_EQ(contents("run/finished/step-00000007/model.caffemodel"), model);
  EXPECT_EQ(contents("run/finished/step-00000007/summary.json"), first_summary);
  EXPECT_THAT(recorded("run", "loss", "step"), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));

  succeed(1, "train --net linear.prototxt --out bare --keep 0 --iters 2");
  EXPECT_THAT(steps("bare"), ElementsAre());
  expect_failure(windlass(1, "train --net linear.prototxt --out bare --iters 3"), 2, "bare holds a finished run");
}

TEST_F(Resuming, AnotherNetDataOrOptimizerIsRefusedWithWhatDiffers) {
  succeed(1, "train --net conv.prototxt --iters 2 --out run");
  const auto refusal = [&](const std::string& options, int ranks = 1) {
    const Outcome outcome = windlass(ranks, "train --iters 4 --out run " + options);
    expect_failure(outcome, 2, "windlass: run holds a different run");
    return outcome.err;
  };
  EXPECT_THAT(refusal("--net conv.prototxt --optimizer adam --seed 5", 2),
              AllOf(HasSubstr("optimizer: adam, but the run has sgd"), HasSubstr("seed: 5, but the run has 1"),
                    Not(HasSubstr("samples"))));
  EXPECT_THAT(refusal("--net linear.prototxt"),
              HasSubstr("layer scores: InnerProduct with 260 parameters, but the run has none"));
  std::string net = contents("conv.prototxt");
  folder_.write("edited.prototxt", net.replace(net.find("0.3"), 3, "0.4"));
  EXPECT_THAT(refusal("--net edited.prototxt"),
              AllOf(HasSubstr("dropout_ratio: 0.4"), HasSubstr("dropout_ratio: 0.3")));
  EXPECT_THAT(refusal("--net conv.prototxt --data val.h5"), HasSubstr("training samples: 101, but the run has 96"));
  write_hdf5(folder_ / "other.h5", banded_images(96, false, 7));
  EXPECT_THAT(refusal("--net conv.prototxt --data other.h5"), HasSubstr("checksum of the first and last"));

  // Files may move, and comments may change.
  fs::copy(folder_ / "train.h5", folder_ / "moved.h5");
  folder_.write("renamed.prototxt", "# a remark\n" + contents("conv.prototxt"));
  succeed(1, "train --net renamed.prototxt --data moved.h5 --iters 4 --out run");
}

TEST_F(Resuming, ANewRunCanStartFromAnothersStateOrWeights) {
  const std::string train = "train --net conv.prototxt --val-every 0 --checkpoint-every 3 ";
  succeed(1, train + "--iters 8 --out whole");
  succeed(1, train + "--iters 8 --out branch --snapshot " + checkpoint("whole", 3));
  expect_same_model("branch", "whole");
  EXPECT_THAT(succeed(1, train + "--iters 9 --lr 0.001 --out slower --snapshot whole"),
              HasSubstr("resuming at step 8"));
  expect_failure(windlass(1, train + "--iters 9 --optimizer adam --out no --snapshot whole"), 2, "optimizer: adam");

  succeed(1, train + "--iters 0 --out copy --weights " + checkpoint("whole", 6));
  expect_same_model("copy", checkpoint("whole", 6));
}

TEST_F(Resuming, TheWeightsThatARunStartedFromMayBeGone) {
  const std::string train = "train --net norm.prototxt --val-every 0 ";
  succeed(1, train + "--iters 3 --out first");
  succeed(1, train + "--weights first --iters 8 --out whole");
  succeed(1, train + "--weights first --iters 4 --out halves");
  fs::remove_all(folder_ / "first");
  succeed(1, train + "--weights first --iters 8 --out halves");
  expect_same_model("halves", "whole");
}

TEST_F(Resuming, ABatchThatIsGivenCountsEvenIfItIsTheNets) {
  const std::string train = "train --net linear.prototxt --no-val --out run ";
  succeed(1, train + "--global-batch 20 --iters 1");
  succeed(1, train + "--iters 2");
  EXPECT_EQ(summary("run")["global_batch"], 20);
  succeed(1, train + "--batch 8 --iters 3");
  EXPECT_EQ(summary("run")["global_batch"], 8);
}

TEST_F(Resuming, AnotherMeanImageMakesAnotherRun) {
  folder_.write("mean.prototxt", R"(
layer { name: "in" type: "Data" top: "data" top: "label" data_param { source: "train.h5" batch_size: 4 }
        transform_param { mean_file: "mean.binaryproto" } }
layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: 9 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" })");
  const std::string train = "train --net mean.prototxt --no-val --out run --iters ";
  succeed(1, "convert train.h5 --limit 2 --mean-file mean.binaryproto --out two.h5");
  succeed(1, train + "1");
  succeed(1, train + "2");
  fs::remove(folder_ / "mean.binaryproto");
  succeed(1, "convert train.h5 --limit 3 --mean-file mean.binaryproto --out three.h5");
  expect_failure(windlass(1, train + "3"), 2, "the mean of data");
}

TEST_F(Resuming, NoModelThatAKilledJobLeftIsRemovedOrOverwritten) {
  const std::string train = "train --net linear.prototxt --val-every 2 --out run --iters ";
  succeed(1, train + "4");
  fs::copy(folder_ / "run", folder_ / "first", fs::copy_options::recursive);
  succeed(1, train + "8 --keep 0");
  fs::remove(folder_ / "run/summary.json");
  succeed(1, train + "6");
  expect_same_model("run/finished/step-00000004", "first");

  // As before the first checkpoint.
  fs::copy(folder_ / "run/best", folder_ / "best", fs::copy_options::recursive);
  for (const char* name : {"checkpoints", "summary.json", "model.caffemodel"}) fs::remove_all(folder_ / "run" / name);
  succeed(1, train + "2 --weights run/best");
  expect_same_model("run/replaced/best-1", "best");
}

TEST_F(Resuming, TheBestModelIsKeptAndPatienceEndsARun) {
  // The held-out labels are wrong, so their loss rises with every step.
  Samples wrong = banded_images(40);
  for (float& label : wrong.labels) label = static_cast<float>((static_cast<int>(label) + 1) % kClasses);
  write_hdf5(folder_ / "wrong.h5", wrong);
  const std::string train = "train --net linear.prototxt --val wrong.h5 --val-every 5 ";
  succeed(1, train + "--iters 5 --out five");
  succeed(1, train + "--iters 12 --patience 3 --out run");
  EXPECT_THAT(succeed(2, train + "--iters 100 --patience 3 --out run"),
              HasSubstr("step 20: no better in 3 validations"));
  EXPECT_EQ(summary("run")["iterations"], 20);
  EXPECT_EQ(summary("run")["best"]["step"], 5);
  EXPECT_EQ(summary("run")["best"]["value"], summary("five")["validation"]["loss"]);
  expect_same_model("run/best", "five");
  EXPECT_THAT(succeed(1, train + "--iters 100 --patience 3 --out run"), HasSubstr("already finished, after 20 steps"));
  EXPECT_THAT(succeed(1, train + "--iters 200 --patience 3 --out run"),
              AllOf(HasSubstr("already finished, after 20 steps"), HasSubstr("a larger --patience")));
  succeed(1, train + "--iters 100 --patience 4 --out run");
  EXPECT_EQ(summary("run")["iterations"], 25);

  // Other data, on which every step improves.
  write_hdf5(folder_ / "wrong.h5", banded_images(40));
  succeed(1, train + "--iters 60 --patience 5 --out run");
  EXPECT_EQ(summary("run")["best"]["step"], 60);
  expect_same_model("run/replaced/best-1", "five");
  expect_failure(windlass(1, "train --net linear.prototxt --val-every 0 --patience 1"), 2,
                 "--patience needs validations");
}

// tests/checkpoints/format-1/README.md says how it was made. It must never be made again.
TEST_F(Resuming, ACheckpointOfFormatOneStillContinues) {
  fs::copy("tests/checkpoints/format-1", folder_ / "kept", fs::copy_options::recursive);
  const std::string train = "train --net kept/net.prototxt --data kept/samples.h5 --optimizer adam --batch 16 ";
  succeed(1, train + "--iters 0 --out start");
  succeed(2, train + "--iters 10 --out whole");
  EXPECT_THAT(succeed(1, train + "--iters 10 --out kept"), HasSubstr("resuming at step 5"));
  EXPECT_LT(disagreement("kept/net.prototxt", "kept", "whole", "start"), kTolerance);
}

}  // namespace
}  // namespace windlass::testing
