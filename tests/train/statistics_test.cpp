// What a run says about its time, and what a step costs.

#include <filesystem>
#include <set>

#include "program.hpp"

namespace windlass::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::IsSupersetOf;

using Statistics = Program;

TEST_F(Statistics, TheSummaryAndTheTableCoverEveryRank) {
  const std::string out =
      succeed(3, "train --net conv.prototxt --servers 1 --push-every 3 --iters 12 --val-every 0 --out run");
  EXPECT_THAT(out, AllOf(ContainsRegex("\nseconds +mean worker +most +server\nsetup( +[0-9.]+){3}\n"),
                         ContainsRegex("\nlocal update "), ContainsRegex("\n1 +12 +2.00 +[0-9.]+ +0\n"),
                         ContainsRegex("\npushes by staleness: 0: 8\n")));
  const Json result = summary("run");
  EXPECT_EQ(result["staleness"], Json({8}));
  for (const char* phase : {"setup", "input", "gradients", "local_update", "server_update", "pull", "validation"}) {
    EXPECT_GT(result["seconds"].at(phase), 0) << phase;
  }
  const Json& server = result["ranks"][0];
  EXPECT_EQ(server["seconds"]["update"], result["seconds"]["server_update"]);
  EXPECT_EQ(server["batches"], 0);
  const Json expected = {{"role", "worker"}, {"batches", 12}, {"samples", 96}, {"epochs", 2}, {"pushes_applied", 4}};
  for (const auto& [key, value] : expected.items()) EXPECT_EQ(result["ranks"][2][key], value) << key;
}

TEST_F(Statistics, NoTimeIsCountedTwice) {
  succeed(1, "train --net conv.prototxt --iters 300 --optimizer adam --batch 1 --val-every 0 --out run");
  const Json seconds = summary("run")["seconds"];
  EXPECT_LE(double{seconds["input"]} + double{seconds["gradients"]} + double{seconds["update"]}, seconds["training"]);
}

TEST_F(Statistics, TheTimelineHasEveryRanksSpansProperlyNested) {
  succeed(3, "train --net conv.prototxt --servers 1 --iters 9 --trace --out run");
  EXPECT_EQ(summary("run")["bytes_shared"], 9 * 2 * 374 * 4);  // the server reads both workers' gradients
  std::map<int, std::string> labels;
  std::map<int, std::multiset<std::string>> names;
  std::map<int, std::vector<std::pair<double, double>>> threads;
  const Json trace = Json::parse(contents("run/trace.json"));
  for (const Json& event : trace.at("traceEvents")) {
    const int process = event.at("pid");
    if (event.at("ph") == "M") {
      labels[process] = event.at("args").at("name");
      continue;
    }
    names[process].insert(event.at("name").get<std::string>());
    threads[event.at("tid")].emplace_back(event.at("ts"), double{event.at("ts")} + double{event.at("dur")});
  }
  const auto label = [](int process, const char* text) {
    return ::testing::Pair(process, ::testing::StartsWith(text));
  };
  EXPECT_THAT(labels, ElementsAre(label(1, "rank 0 (server 0 on "), label(2, "rank 1 (worker 0 on "),
                                  label(3, "rank 2 (worker 1 on ")));
  EXPECT_THAT(names[1], IsSupersetOf({"setup", "update", "waiting"}));
  EXPECT_THAT(names[2], IsSupersetOf({"setup", "input", "validation", "saving"}));
  EXPECT_EQ(names[3].count("gradients"), 9);

  // Perfetto drops a span that ends after the one in which it starts.
  constexpr double kRounding = 1e-4;
  for (const auto& [thread, spans] : threads) {
    for (const auto& [start, end] : spans) {
      EXPECT_TRUE(0 <= start && start <= end);
      for (const auto& [other_start, other_end] : spans) {
        EXPECT_FALSE(start < other_start && other_start < end - kRounding && end + kRounding < other_end);
      }
    }
  }
}

TEST_F(Statistics, ALongTimelineKeepsItsBeginning) {
  const std::string out =
      succeed(1, "train --net linear.prototxt --batch 1 --iters 150000 --val-every 0 --trace --out run");
  EXPECT_THAT(out, ContainsRegex("trace.json \\(full"));
  const std::string trace = contents("run/trace.json");
  EXPECT_EQ(occurrences(trace, R"("ph":"X")"), 1 << 19);
  EXPECT_EQ(occurrences(trace, R"("name":"setup")"), 1);
}

TEST_F(Statistics, AStepOnOneCpuAllocatesNothing) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer has an allocator of its own";
#endif
  folder_.write("solver.prototxt", R"(net: "data/lenet.prototxt" base_lr: 0.01 momentum: 0.9 lr_policy: "inv"
    gamma: 0.0001 power: 0.75 weight_decay: 0.0005 display: 1000)");
  std::filesystem::create_directory_symlink(std::filesystem::absolute("data"), folder_ / "data");
  environment_["LD_PRELOAD"] = WINDLASS_ALLOCATION_COUNTER;
  const auto allocations = [&](int steps) {
    const Outcome outcome = windlass(1, "train --solver solver.prototxt --iters " + std::to_string(steps));
    EXPECT_EQ(outcome.status, 0) << outcome;
    return std::stol(outcome.err.substr(outcome.err.rfind("allocations: ") + 13));
  };
  // Both runs are long enough to decompress all the data. Numbers of other lengths in the output account for a few.
  const auto shorter = allocations(100);
  EXPECT_GT(shorter, 1000);
  EXPECT_LT(allocations(300), shorter + 100);
}

}  // namespace
}  // namespace windlass::testing
