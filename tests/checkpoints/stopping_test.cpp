#include <fmt/format.h>

#include <csignal>

#include "checkpoint/run_state.hpp"
#include "runs.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kEndless = " --iters 1000000000";

struct Interruption {
  std::string name;
  int ranks = 1;
  std::string options;
  int signal = SIGUSR1;
  int rank = 0;
  bool repeats = true;  // bit for bit
  std::string device = "cpu";
};

void PrintTo(const Interruption& interruption, std::ostream* out) { *out << interruption.name; }

class Signals : public Runs, public ::testing::WithParamInterface<Interruption> {};

// Lightning-AI/pytorch-lightning#21406: saving inside a signal's handler stalled.
TEST_P(Signals, ToOneRankMakeAllSaveOneStep) {
  const auto& [name, ranks, options, signal, rank, repeats, device] = GetParam();
  use(device);
  const std::string train = "train --net norm.prototxt --batch 16 --val-every 0 " + options;
  start(ranks, train + kEndless + " --out run");
  await_training("run");
  send(signal, rank);
  const Outcome outcome = end();
  ASSERT_EQ(outcome.status, kStoppedStatus) << outcome;
  ASSERT_EQ(steps("run").size(), 1);
  const std::int64_t step = steps("run").front();
  EXPECT_THAT(outcome.out, HasSubstr(fmt::format("stopped at step {} of 1000000000, on a signal", step)));
  const RunState state = read_run_state(folder_ / "run");
  EXPECT_FALSE(state.finished || state.failure);
  EXPECT_EQ(state.checkpoint_step, step);

  const std::string rest = fmt::format("{} --iters {}", train, step + 12);
  succeed(ranks, rest + " --out run");
  EXPECT_EQ(summary("run")["iterations"], step + 12);
  EXPECT_TRUE(read_run_state(folder_ / "run").finished);
  if (!repeats) return;
  succeed(ranks, rest + " --out whole");
  expect_same_model("run", "whole");
}

INSTANTIATE_TEST_SUITE_P(
    , Signals,
    ::testing::Values(Interruption{"alone", 1, "", SIGINT}, Interruption{"last_worker", 2, "", SIGTERM, 1},
                      Interruption{"server", 3, "--servers 1 --push-every 3"},
                      Interruption{"ssp", 3, "--servers 1 --sync ssp --push-every 2", SIGUSR1, 2, false},
                      Interruption{"asp", 4, "--servers 2 --sync asp", SIGTERM, 1, false},
                      Interruption{"backup_workers", 4, "--servers 1 --backup-workers 1", SIGINT, 3, false},
                      Interruption{"gpu", 1, "", SIGUSR1, 0, true, "simulated_gpu"}),
    ::testing::PrintToStringParamName());

using Stopping = Runs;

TEST_F(Stopping, MaxTimeSavesAndAsksToBeRunAgain) {
  const std::string train = std::string("train --net linear.prototxt --val-every 0 --max-time 1s --out run") + kEndless;
  for (int job = 1; job <= 2; ++job) {
    const Outcome outcome = windlass(job, train);
    EXPECT_EQ(outcome.status, kStoppedStatus) << outcome;
    EXPECT_THAT(outcome.out, HasSubstr("before --max-time"));
    EXPECT_EQ(steps("run").size(), job);
  }
}

TEST_F(Stopping, ASignalCutsALongRoundOfLocalStepsShort) {
  start(2, std::string("train --net linear.prototxt --val-every 0 --push-every 100000000 --out run") + kEndless);
  await_training("run");
  send(SIGUSR1, 1);
  const Outcome outcome = end();
  EXPECT_EQ(outcome.status, kStoppedStatus) << outcome;
}

TEST_F(Stopping, ASecondJobIsRefusedButAKilledOneHoldsNothingUp) {
  const std::string train = "train --net linear.prototxt --val-every 0 --checkpoint-every 0.05s --keep 2 --out run";
  start(1, train + kEndless);
  await([&] { return !steps("run").empty(); });
  expect_failure(windlass(1, train + kEndless), 2,
                 "run is in use by process " + std::to_string(std::stoi(contents("pid-0"))));
  EXPECT_THAT(succeed(1, "test --net linear.prototxt --weights run"), HasSubstr("accuracy"));
  send(SIGKILL, 0);
  EXPECT_EQ(end().status, 128 + SIGKILL);
  succeed(1, fmt::format("{} --iters {}", train, steps("run").back() + 1));
}

TEST_F(Stopping, MemoryIsFlatOverAHundredThousandStepsAndTheirCheckpoints) {
  start(1, std::string("train --net norm.prototxt --val-every 2000 --checkpoint-every 1000 --threads 1 --out run") +
               kEndless);
  const auto kibibytes_at = [&](std::int64_t step) {
    await([&] { return read_run_state(folder_ / "run").checkpoint_step >= step; });
    const std::string status = contents(fmt::format("/proc/{}/status", std::stoi(contents("pid-0"))));
    return std::stol(status.substr(status.find("RssAnon:") + 8));
  };
  const auto early = kibibytes_at(10'000);
  EXPECT_LT(kibibytes_at(110'000), early + 1024);
  send(SIGUSR1, 0);
  EXPECT_EQ(end().status, kStoppedStatus);
}

// Lightning-AI/pytorch-lightning#19970: a kill during a save corrupted the checkpoint.
TEST_F(Stopping, AKillInTheMiddleOfAWriteLeavesThePreviousCheckpoint) {
  folder_.write("wide.prototxt", data_layers() + R"(
layer { name: "wide" type: "InnerProduct" bottom: "data" top: "wide"
        inner_product_param { num_output: 30000 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "wide" bottom: "label" top: "loss" })");
  const std::string train = "train --net wide.prototxt --val-every 0 --keep 1 ";
  start(1, train + "--checkpoint-every 1 --out run" + kEndless);
  await([&] {
    if (steps("run").empty()) return false;
    send(SIGSTOP, 0);
    const auto published = steps("run");
    const bool writing = published.size() == 1 && exists(checkpoint("run", published.front() + 1));
    send(writing ? SIGKILL : SIGCONT, 0);
    return writing;
  });
  end();
  const std::int64_t step = steps("run").back();
  const std::string rest = fmt::format("{} --iters {}", train, step + 2);
  EXPECT_THAT(succeed(1, rest + " --out run"), HasSubstr(fmt::format("resuming at step {}", step)));
  succeed(1, rest + " --out whole");
  expect_same_model("run", "whole");
  EXPECT_THAT(steps("run"), ElementsAre(step + 2));
}

}  // namespace
}  // namespace windlass::testing
