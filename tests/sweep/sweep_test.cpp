// `windlass sweep` and `estimate` on this machine. No test looks at a speed.

#include <fmt/format.h>

#include <thread>

#include "train/program.hpp"

namespace windlass::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Sweep : public Program {
 protected:
  Sweep() { environment_.merge(on_ranks(2, {}).environment); }

  Json results(const std::string& out = "s") const { return Json::parse(contents(out + "/sweep.json"))["results"]; }

  /// A peer that notes each start, and then has its first rank run `report`.
  void write_peer(const std::string& name, const std::string& report) const {
    folder_.write(
        name, fmt::format(
                  "[ \"${{RANK:-0}}\" = 0 ] || exit 0\nworkers=${{WORLD_SIZE:-1}}\necho \"$workers $1\" >>starts\n{}\n",
                  report));
  }

  static std::string printing(std::string_view batch = "$1", std::string_view losses = "2, 1") {
    return fmt::format(
        R"(echo "{{\"workers\": $workers, \"threads\": 1, \"batch\": {}, \"samples_per_second\": 100, \"losses\": [{}], \"version\": 9}}")",
        batch, losses);
  }
};

TEST_F(Sweep, CoversItsAxesAndWritesEveryFormat) {
  const std::string out =
      succeed(1,
              "sweep --workers 1,2 --sync allreduce,ssp --scaling weak,strong --rounds 1 --out s -- "
              "train --net conv.prototxt --iters 20 --staleness 5 --val absent --out elsewhere");
  std::vector<std::string> points;
  for (const Json& row : results()) {
    points.push_back(fmt::format("{} {} {}+{} {}", row["scaling"].get<std::string>(), row["sync"].get<std::string>(),
                                 row["workers"].get<int>(), row["servers"].get<int>(), row["global_batch"].get<int>()));
    EXPECT_GT(row["steady_samples_per_second"], row["end_to_end_samples_per_second"]);
    EXPECT_DOUBLE_EQ(row["node_hours"], row["trials"][0]["seconds"].get<double>() / 3600);
    EXPECT_DOUBLE_EQ(row["epoch_samples"], 96);
  }
  EXPECT_THAT(points,
              ElementsAre("strong allreduce 1+0 8", "strong allreduce 2+0 8", "strong ssp 1+1 8", "strong ssp 2+1 8",
                          "weak allreduce 1+0 8", "weak allreduce 2+0 16", "weak ssp 1+1 8", "weak ssp 2+1 16"));
  const Json run = summary("s/conv/cpu-ssp-w2-s1-t1-b16/Windlass-1");
  EXPECT_EQ(run["sync_rule"], "ssp, staleness 5");
  EXPECT_EQ(run["validation_samples"], 0);
  EXPECT_FALSE(fs::exists(folder_ / "elsewhere"));
  EXPECT_EQ(occurrences(contents("s/sweep.csv"), "\n"), 9);
  EXPECT_THAT(contents("s/conv-weak-cpu-efficiency.svg"), HasSubstr("ideal"));
  EXPECT_THAT(contents("s/report.html"), HasSubstr("conv, strong scaling: 8 samples a step in all"));
  EXPECT_THAT(out, HasSubstr("s/report.html"));
  EXPECT_THAT(succeed(1, "estimate s --link 1"), HasSubstr("scaling from s\n"));
  const Json platform = Json::parse(contents("s/sweep.json"))["platform"];
  for (const char* fact : {"processor", "system", "mpi", "windlass", "onednn", "compiler", "date"})
    EXPECT_NE(platform.value(fact, ""), "") << fact;
}

TEST_F(Sweep, KeepsCrowdedPointsOffTheCurves) {
  const int too_many = static_cast<int>(std::thread::hardware_concurrency()) + 1;
  succeed(1, fmt::format("sweep --workers 1 --threads 1,{} --quick --seconds 0 --out s -- train --net linear.prototxt",
                         too_many));
  const Json rows = results();
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0]["efficiency"], 1);
  EXPECT_TRUE(rows[1]["crowded"]);
  EXPECT_TRUE(rows[1]["efficiency"].is_null());
  EXPECT_EQ(rows[1]["global_batch"], 8 * too_many);
  EXPECT_EQ(occurrences(contents("s/linear-weak-cpu-rate.svg"), "<circle"), 1);
}

TEST_F(Sweep, PeersTakeTurnsAndAnInterruptedSweepGoesOn) {
  write_peer("peer", "[ -e stopped ] || [ $(wc -l <starts) != 3 ] || { touch stopped; kill $PPID; exec sleep 100; }\n" +
                         printing());
  const auto sweep = [](int rounds, std::string_view more = "") {
    return fmt::format(
        "sweep --workers 1,2 --rounds {} --out s -- train --net linear.prototxt --iters 9 {} -- peer Rival sh peer "
        "{{batch}}",
        rounds, more);
  };
  const Outcome stopped = windlass(1, sweep(2));
  EXPECT_EQ(stopped.status, 75) << stopped;
  EXPECT_EQ(results()[0]["rounds"], 1);  // in the second round the peer goes first
  const std::string first = contents("s/linear/cpu-allreduce-w1-s0-t1-b8/Windlass-1/trial.json");

  succeed(1, sweep(2));
  EXPECT_EQ(contents("starts"), "1 8\n2 8\n1 8\n1 8\n2 8\n");
  EXPECT_EQ(contents("s/linear/cpu-allreduce-w1-s0-t1-b8/Windlass-1/trial.json"), first);
  const Json rows = results();
  EXPECT_EQ(rows[1]["rounds"], 2);
  EXPECT_DOUBLE_EQ(rows[0]["against_peers"], rows[0]["steady_samples_per_second"].get<double>() / 100);
  expect_failure(windlass(1, sweep(3, "--lr 0.5")), 2, "holds another sweep of linear, whose train is");
  expect_failure(windlass(1, "sweep --workers 2 --out s -- train --net linear.prototxt --iters 9"), 2,
                 "which this command lacks");
  folder_.write("linear.prototxt", contents("linear.prototxt") + "# edited");
  expect_failure(windlass(1, sweep(2)), 2, "whose version of linear.prototxt is");
}

TEST_F(Sweep, AnUnsoundRunGivesNoFigureAndIsTriedAgain) {
  write_peer("small", printing("4"));
  write_peer("null", printing("$1", "2, null"));
  write_peer("mute", "echo hello");
  write_peer("stuck", "sleep 100 & echo $! >child; wait");
  write_peer("flat", printing("$1", "1, 1"));
  const std::string start = "sweep --workers 1 --rounds 2 --out s ";
  const std::string training = " -- train --net linear.prototxt --iters 9";
  std::string peers;
  for (const char* name : {"small", "null", "mute", "flat"})
    peers += fmt::format(" -- peer {0} sh {0} {{batch}}", name);
  EXPECT_EQ(windlass(1, start + training + peers).status, 1);
  std::vector<std::string> notes;
  for (const Json& row : results()) notes.push_back(row["note"]);
  EXPECT_THAT(notes,
              ElementsAre("", HasSubstr("expected 8 samples for each worker, but the run reports 4"),
                          HasSubstr("peer.json: is damaged"), HasSubstr("no line of JSON"), HasSubstr("did not fall")));
  EXPECT_EQ(occurrences(contents("starts"), "\n"), 5);

  write_peer("mute", printing());
  succeed(1, start + training + " -- peer mute sh mute {batch}");
  EXPECT_EQ(windlass(1, start + "--limit 2" + training + " -- peer stuck sh stuck").status, 1);
  EXPECT_THAT(results()[1]["note"].get<std::string>(), HasSubstr("(--limit)"));
  const std::string gone = "until ! grep -qs sleeping /proc/$(cat child)/status; do sleep 0.1; done";
  EXPECT_EQ(run({.argv = {"sh", "-c", gone}, .directory = folder_.path(), .timeout = std::chrono::seconds(30)}).status,
            0);
}

TEST_F(Sweep, MistakesAreRefusedWithTheirCause) {
  for (const auto& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"--workers 2", "give a command after --"},
           {"--workers 1,x -- train --net conv.prototxt", "--workers x: expected whole numbers"},
           {"-- test --net conv.prototxt", "after each -- comes `train"},
           {"-- train --net conv.prototxt --wrong", "train: The following argument was not expected: --wrong"},
           {"-- train --net absent.prototxt", "absent.prototxt"},
           {"--workers 1,16 --scaling strong -- train --net conv.prototxt",
            "leaves some of 16 workers without a sample"},
           {"--sync allreduce --servers 2 -- train --net conv.prototxt", "allreduce has none"},
           {"--sync asp --servers 0 -- train --net conv.prototxt", "server"},
           {"--slurm -- train --net conv.prototxt", "give the numbers of --workers"},
           {"-- train --net conv.prototxt -- peer ../x true", "a name of its own"},
           {"--out s3://a/b -- train --net conv.prototxt", "must be on a file system"}}) {
    expect_failure(windlass(1, "sweep " + arguments), 2, cause);
  }
  EXPECT_FALSE(fs::exists(folder_ / "runs"));
  expect_failure(windlass(1, "sweep --out s -- train --net conv.prototxt --data absent.h5"), 2, "absent.h5");
  succeed(1, "sweep --out s --workers 1 --quick -- train --net conv.prototxt --iters 9");
}

TEST_F(Sweep, KeepsItsLibrariesSettingsFromPeersAndTheirSecretsFromItsFiles) {
  environment_.erase("OMP_WAIT_POLICY");
  write_peer("peer", "env >seen\n" + printing());
  succeed(1,
          "sweep --workers 1 --quick -- train --net linear.prototxt --iters 9 -- peer Rival env A_TOKEN=hush "
          "DATA=https://example.invalid/a?sig=hush sh peer {batch}");
  EXPECT_EQ(run({.argv = {"grep", "-r", "hush", "runs"}, .directory = folder_.path()}).status, 1);
  EXPECT_THAT(contents("seen"),
              AllOf(HasSubstr("PATH="), Not(HasSubstr("UCX_MEM_EVENTS")), Not(HasSubstr("GOMP_SPINCOUNT"))));
}

TEST_F(Program, EstimatesFollowFromARunAndSayThatTheyArePredictions) {
  succeed(1, "train --net conv.prototxt --iters 30 --out run");
  expect_failure(windlass(1, "estimate run"), 2, "give --link");
  expect_failure(windlass(1, "estimate run --link 1 --device cuda"), 2, "--rate");
  expect_failure(windlass(1, "estimate run --link 1 --sync asp"), 2, "server");
  expect_failure(windlass(1, "estimate train.h5 --link 1"), 2, "is not the folder of a run");
  EXPECT_THAT(succeed(1, "estimate run --link 100 --plot plot.svg"),
              AllOf(::testing::StartsWith("PREDICTED"), HasSubstr("Recommended for 1024 workers: --sync")));
  EXPECT_THAT(contents("plot.svg"), HasSubstr("predicted, not measured"));

  const Json step = summary("run")["step"];
  EXPECT_EQ(step["weights"], 5 * 9 + 5 + 4 * 5 * 16 + 4);
  EXPECT_EQ(step["finished_from"].front(), step["weights"]);
  EXPECT_EQ(step["finished_from"].back(), 0);
  const Json estimate = Json::parse(succeed(1, "estimate run --link 100 --global-batch 64 --json"));
  EXPECT_TRUE(estimate["predicted"]);
  const Json& most = estimate["predictions"].back();
  EXPECT_EQ(most["workers"], 64);
  EXPECT_NEAR(most["efficiency"],
              estimate["predictions"][0]["step_seconds"].get<double>() / 64 / most["step_seconds"].get<double>(), 1e-9);
  EXPECT_DOUBLE_EQ(estimate["predictions"][0]["seconds"]["gradients"], 8 * step["gradient_seconds"].get<double>());
}

}  // namespace
}  // namespace windlass::testing
