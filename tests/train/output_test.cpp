// What the commands print and leave behind.

#include <pty.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <future>

#include "program.hpp"

namespace windlass::testing {
namespace {

namespace fs = std::filesystem;

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

using Output = Program;

/// What the command shows on a terminal.
std::string on_terminal(Command command) {
  int screen = -1;
  int terminal = -1;
  const winsize size{.ws_row = 24, .ws_col = 100};
  EXPECT_EQ(openpty(&screen, &terminal, nullptr, nullptr, &size), 0);
  auto shown = std::async(std::launch::async, [screen] {
    std::string text;
    std::array<char, 4096> part{};
    for (ssize_t count = 0; (count = read(screen, part.data(), part.size())) > 0;) text.append(part.data(), count);
    return text;
  });
  command.argv.insert(command.argv.begin(), {"sh", "-c", R"(exec "$@" >"$0")", ptsname(screen)});
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << outcome;
  close(terminal);
  std::string text = shown.get();
  close(screen);
  return text;
}

TEST_F(Output, ATerminalGetsABar) {
  const Command train = command("train --net conv.prototxt --iters 20");
  for (const Command& launch : {train, on_ranks(2, train)}) {
    const std::string shown = on_terminal(launch);
    EXPECT_THAT(shown, ContainsRegex("\r10/20 \\[=+> +\\] loss [0-9.]+, [0-9]+ samples/s, [0-9]+s left"));
    EXPECT_THAT(shown, Not(HasSubstr("step 10/20")));
  }
}

TEST_F(Output, ALogGetsPlainLines) {
  for (const int ranks : {1, 2}) {
    const std::string log = succeed(ranks, "train --net conv.prototxt --iters 20 --global-batch 48");
    EXPECT_THAT(log, ContainsRegex("\nstep 10/20, epoch 5.00: loss [0-9.]+, [0-9]+ samples/s, [0-9]+s left\n"));
    EXPECT_EQ(occurrences(log, "step 10/20"), 1);
    EXPECT_EQ(log.find_first_of("\r\033"), std::string::npos) << log;
  }
}

TEST_F(Output, TheRunFolderHoldsTheModelAndItsRecord) {
  folder_.write("solver.prototxt", R"(net: "conv.prototxt" max_iter: 12 base_lr: 0.04 lr_policy: "step" stepsize: 5
    gamma: 0.5 display: 5 snapshot: 6 test_interval: 100 test_iter: 1 solver_mode: GPU)");
  EXPECT_THAT(succeed(3, "train --solver solver.prototxt --servers 1 --threads 1 --out run"),
              AllOf(HasSubstr("1 server and 2 workers on 1 host"), HasSubstr("device: cpu"),
                    HasSubstr("using the CPU: no GPU is simulated")));

  const Json result = summary("run");
  const Json expected = {{"iterations", 12}, {"samples", 192}, {"global_batch", 16}, {"epochs", 2},
                         {"workers", 2},     {"servers", 1},   {"threads", 1},       {"sync", "bsp"}};
  for (const auto& [key, value] : expected.items()) EXPECT_EQ(result.at(key), value) << key;
  EXPECT_EQ(result.at("validation").at("loss"), result.at("validation").at("cost"));
  EXPECT_EQ(result.at("validation").at("accuracy"), result.at("validation").at("top1"));
  EXPECT_DOUBLE_EQ(result.at("samples_per_second"), 192 / double{result.at("seconds").at("training")});
  EXPECT_GT(result.at("steady_samples_per_second"), 0);
  for (const char* phase : {"setup", "input", "gradients", "validation", "saving", "total"}) {
    EXPECT_GT(result.at("seconds").at(phase), 0) << phase;
  }

  EXPECT_THAT(recorded("run", "loss", "step"), ElementsAre(5, 10, 12));
  EXPECT_THAT(recorded("run", "loss", "learning_rate"),
              ::testing::Pointwise(::testing::DoubleNear(1e-8), {0.04, 0.02, 0.01}));
  const Json ranks = Json::parse(contents("run/cluster.json")).at("ranks");
  EXPECT_EQ(ranks.at(0).at("role"), "server");
  EXPECT_EQ(ranks.at(2).at("role"), "worker");
  EXPECT_NE(contents("run/checkpoints/step-00000006/model.caffemodel"), contents("run/model.caffemodel"));
  EXPECT_EQ(contents("run/checkpoints/step-00000012/model.caffemodel"), contents("run/model.caffemodel"));
}

TEST_F(Output, ResultsAreNeverOverwritten) {
  fs::create_directory(folder_ / "run");
  folder_.write("run/job.log", "a scheduler's log is no result");
  succeed(1, "train --net conv.prototxt --iters 1 --out run");
  const std::string model = contents("run/model.caffemodel");
  fs::remove_all(folder_ / "run/checkpoints");
  for (const char* name : {"summary.json", "cluster.json"}) {
    expect_failure(windlass(1, "train --net conv.prototxt --iters 2 --out run"), 2, "holds a finished run");
    fs::remove(folder_ / "run" / name);
  }
  expect_failure(windlass(2, "train --net conv.prototxt --iters 2 --out run"), 2, "from another run");
  EXPECT_EQ(contents("run/model.caffemodel"), model);
}

TEST_F(Output, ANetAloneTrainsWithEachOptimizerInAFreshFolder) {
  int number = 0;
  for (const std::string rule : {"sgd", "nesterov", "adagrad", "rmsprop", "adadelta", "adam"}) {
    const std::string run = "runs/linear-" + std::to_string(++number);
    EXPECT_THAT(succeed(1, "train --net linear.prototxt --optimizer " + rule), HasSubstr("folder: " + run));
    EXPECT_EQ(summary(run)["epochs"], 10);
    EXPECT_GT(summary(run)["validation"]["accuracy"], 0.85) << rule;
  }
}

TEST_F(Output, InspectShowsANetOrADataSet) {
  // 5 filters of 3x3 on 6x6 crops; 2 FLOPs for each of 8x5x4x4x9 products.
  EXPECT_THAT(succeed(1, "inspect conv.prototxt"),
              AllOf(ContainsRegex("\nconv +Convolution +conv 8x5x4x4 +50 +11520\n"),
                    ContainsRegex("\ntotal +374 +16640\n"), Not(HasSubstr("top1"))));
  EXPECT_THAT(succeed(1, "inspect conv.prototxt --phase test --batch 2 --data train.h5"),
              AllOf(HasSubstr("conv 2x5x4x4"), HasSubstr("top1")));
  EXPECT_THAT(succeed(1, "inspect val.h5"), AllOf(HasSubstr("101"), HasSubstr("1x8x8"), HasSubstr("26")));
}

TEST_F(Output, OnlyTrainAndTestStartMpi) {
  const auto with_broken_mpi = [&](std::string_view arguments) {
    Command job = on_ranks(2, command(arguments));
    job.environment["OMPI_MCA_pml"] = "absent";
    return run(job);
  };
  EXPECT_NE(with_broken_mpi("train --net conv.prototxt --iters 0").status, 0);
  EXPECT_THAT(with_broken_mpi("inspect val.h5").out, HasSubstr("1x8x8"));
  EXPECT_THAT(with_broken_mpi("train --help").out, AllOf(HasSubstr("--global-batch"), HasSubstr("Examples:\n")));
  EXPECT_THAT(with_broken_mpi("--version").out, ContainsRegex("windlass [0-9]+\\.[0-9]+\\.[0-9]+"));
}

}  // namespace
}  // namespace windlass::testing
