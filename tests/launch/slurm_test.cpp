// Jobs on a real Slurm with two nodes.

#include <fmt/format.h>

#include <set>
#include <thread>
#include <tuple>

#include "jobs.hpp"
#include "servers/servers.hpp"

namespace windlass::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class OnSlurm : public Jobs {
 protected:
  void SetUp() override {
    if (const auto why = Servers::unavailable()) GTEST_SKIP() << *why;
    slurm_.emplace("slurm");
    environment_.insert(
        {{"SLURM_CONF", "/run/test/slurm.conf"},
         {"TMPDIR", "/var/tmp"},
         {"PATH", fmt::format("{}:{}", fs::path(command("").argv[0]).parent_path().string(), std::getenv("PATH"))},
         {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
         {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
         {"OMPI_MCA_pml", "ob1"},
         {"OMPI_MCA_btl", "self,sm,tcp"},
         {"OMPI_MCA_osc", "sm,rdma"},
         {"OMPI_MCA_btl_tcp_if_include", "198.51.100.0/24"},
         {"OMPI_MCA_mpi_yield_when_idle", "1"}});  // each node thinks that it has all our cores
  }

  void TearDown() override {
    if (!slurm_) return;
    Jobs::TearDown();
    shell("scancel --user=root; while squeue --noheader | grep -q .; do sleep 0.2; done");
  }

  Outcome execute(const Command& command) const override { return run(slurm_->inside(command)); }

  Outcome attempt_shell(const std::string& line) const {
    return execute(
        {.argv = {"bash", "-c", line}, .environment = environment_, .directory = folder_.path(), .timeout = 200s});
  }

  std::string shell(const std::string& line) const {
    const Outcome outcome = attempt_shell(line);
    EXPECT_EQ(outcome.status, 0) << line << '\n' << outcome;
    return outcome.out;
  }

  std::string id() const { return status()["id"]; }

  /// Waits for a condition of the shell's, and shows the logs of sbatch's own jobs if it never comes.
  void until(const std::string& condition) const {
    shell(fmt::format("until {}; do ((SECONDS < 150)) || {{ tail slurm-*.out; exit 1; }}; sleep 0.2; done", condition));
  }

  std::optional<Servers> slurm_;
};

class EitherLauncher : public OnSlurm, public ::testing::WithParamInterface<std::string> {
 protected:
  static std::string two_nodes() { return "--workers 2 --servers 1 --nodes 2 --launcher " + GetParam(); }
};
INSTANTIATE_TEST_SUITE_P(, EitherLauncher, ::testing::Values("srun", "mpirun"),
                         [](const auto& test) { return test.param; });

TEST_P(EitherLauncher, SubmitsWaitsShowsAndCancels) {
  const Json spec = Json::parse(
      expect_success(fmt::format("submit --wait --name lenet {} -- {}{} --out run", two_nodes(), kTraining, kEndless)));
  std::vector<std::string> roles;
  std::set<std::string> hosts;
  for (const Json& rank : spec["ranks"]) {
    roles.push_back(fmt::format("{} {}", rank["role"].get<std::string>(), rank["index"].dump()));
    hosts.insert(rank["host"].get<std::string>());
    EXPECT_NE(rank["device"], "");
    EXPECT_THAT(contents(fmt::format("jobs/lenet-1/rank-{}.log", rank["rank"].dump())),
                HasSubstr("on " + rank["host"].get<std::string>()));
  }
  EXPECT_THAT(roles, ElementsAre("server 0", "worker 0", "worker 1"));
  EXPECT_THAT(hosts, ElementsAre("n1", "n2"));

  const Json running = await_progress();
  const std::string job = spec["id"];
  EXPECT_THAT(shell("cd / && windlass status " + job),
              AllOf(HasSubstr("state     running"), HasSubstr("progress  step "), HasSubstr(" on n2: ")));
  EXPECT_THAT(expect_success("cancel " + job), HasSubstr("cancelled, with a checkpoint at step"));
  EXPECT_GE(status()["progress"]["checkpoint"], running["progress"]["step"]);
  until(fmt::format("scontrol show job {} | grep -q JobState=CANCELLED", job));

  const Json fabric = Json::parse(contents("run/fabric.json"));
  EXPECT_THAT(fabric["mpi_library"].get<std::string>(), HasSubstr("Open MPI v5"));
  EXPECT_EQ(fabric["links"][0]["transport"], "sockets");
  EXPECT_GT(fabric["links"][0]["bytes_per_second"], 0);
}

TEST_P(EitherLauncher, AJobRequeuedByHandEndsAsAnUndisturbedOne) {
  // TERM makes mpirun's daemons kill the ranks, so there the run goes back to its last checkpoint.
  const bool saves_on_term = GetParam() == "srun";
  submit_interruptible(two_nodes(), saves_on_term ? "" : "--checkpoint-every 100");
  await_progress(saves_on_term ? "step" : "checkpoint");
  shell("scontrol requeue " + id());
  expect_same_undisturbed(two_nodes(), finish_restarted());
}

TEST_F(OnSlurm, APreemptedJobEndsAsAnUndisturbedOne) {
  submit_interruptible("--workers 3 --nodes 2 --max-restarts 0");
  await_progress();
  // This ends long before the two minutes of grace only if the job makes way by itself.
  shell("timeout 100 srun --partition=urgent --nodes=2 --exclusive true");
  expect_same_undisturbed("--workers 3 --nodes 2", finish_restarted());
}

TEST_F(OnSlurm, AJobNearItsTimeLimitRequeuesItself) {
  submit_interruptible("--workers 2 --nodes 2 --time 1h --launcher mpirun --max-restarts 0");
  await_progress();
  EXPECT_THAT(contents("jobs/windlass-1/job.sh"), HasSubstr("--signal=B:USR1@120\n"));
  shell("scancel --batch --signal=USR1 " + id());  // as Slurm would, within half a minute of the margin
  finish_restarted();
}

TEST_F(OnSlurm, AJobThatLosesANodeContinues) {
  submit_interruptible("--workers 2 --nodes 2", "--checkpoint-every 100");
  await_progress("checkpoint");
  shell("scontrol update nodename=n2 state=down reason=test");
  attempt_shell("scontrol update nodename=n2 state=resume");  // fails if the node has come back by itself
  finish_restarted();
}

TEST_F(OnSlurm, MpirunsSuccessWithoutItsRanksIsNotDone) {
  expect_success(fmt::format("submit --wait --workers 2 --nodes 2 --launcher mpirun --max-restarts 0 -- {}{}",
                             kTraining, kEndless));
  await_progress();
  shell("scancel --signal=USR1 " + id());  // kills its daemons
  const Json after = await([](const Json& now) { return now["state"] != "running"; });
  EXPECT_NE(after["state"], "done");
}

TEST_F(OnSlurm, AFailureIsExplainedAndACancelledJobStaysEnded) {
  expect_failure(attempt("submit --workers 2 --partition absent -- train"), 2,
                 "Slurm does not take the job: sbatch: error: invalid partition");
  expect_failure(attempt("submit --wait --workers 2 --nodes 2 -- train --net absent.prototxt"), 1,
                 "rank 0: absent.prototxt: cannot open");
  EXPECT_EQ(status()["failure"]["rank"], 0);

  expect_success("submit --sbatch=--hold -- train");
  EXPECT_THAT(expect_success("status"), HasSubstr("queued (JobHeld"));
  EXPECT_THAT(expect_success("cancel"), HasSubstr("cancelled"));

  expect_success(fmt::format("submit --wait --workers 2 -- {}{}", kTraining, kEndless));
  await_progress();
  shell("scancel " + id());
  EXPECT_GT(await_state("cancelled")["progress"]["checkpoint"], 0);
}

TEST_F(OnSlurm, ServersSitBesideGpuWorkersWithStagedFiles) {
  environment_["SIMULATED_GPUS"] = "4";
  fs::create_directories(folder_ / "set/deep");
  fs::rename(folder_ / "val.h5", folder_ / "set/deep/it's val.h5");
  const Json spec =
      Json::parse(expect_success(fmt::format("submit --wait --workers 2 --gpus 1 --partition gpu --server-partition "
                                             "cpu --cores 8 --servers 1 --server-cores "
                                             "2 --stage train.h5 --stage set -- {} --iters 10 "
                                             "--out run --data=train.h5 --val",
                                             kTraining),
                                 {"set/deep/it's val.h5"}));
  EXPECT_EQ(spec["ranks"][0]["host"], "n1");
  EXPECT_EQ(spec["ranks"][2]["host"], "n2");
  EXPECT_NE(spec["ranks"][2]["device"], spec["ranks"][0]["device"]);
  const std::string stage = "/var/tmp/windlass-stage-" + spec["id"].get<std::string>();
  await_state("done");
  EXPECT_THAT(contents("run/inputs.json"),
              AllOf(HasSubstr(stage + "/train.h5"), HasSubstr(stage + "/set/deep/it's val.h5")));
  shell("srun --nodes=2 test ! -e " + stage);
}

TEST_F(OnSlurm, OddNamesStayTextAndSecretsStayOut) {
  const std::string odd = R"(a 'b' "c" $(touch made) `id` %j #\)";
  const auto directory = folder_ / (odd.substr(0, odd.find('%')) + "\nend");
  fs::create_directory(directory);
  Command submit = command("submit --workers 2 --nodes 2 --env MY_TOKEN=hush --config ../site.toml --env");
  folder_.write("site.toml", "env = [\"OS_PASSWORD=hush\"]\n");
  submit.argv.insert(
      submit.argv.end(),
      {"NOTE=" + odd + "\n", "--sbatch=--comment=" + odd, "--", "sh", "-c",
       R"(printf '%s|%s|%s|%s' "$0" "$NOTE" "$MY_TOKEN" "$OS_PASSWORD" >../seen-$SLURM_PROCID; cat /proc/[0-9]*/cmdline >../processes-$SLURM_PROCID; true)",
       odd});
  fs::create_directory(submit.directory = folder_ / "100%j");
  expect_failure(execute(submit), 2, "Slurm cannot write a log");
  submit.directory = directory;
  ASSERT_EQ(execute(submit).status, 0);
  fs::create_symlink(directory / "jobs", folder_ / "jobs");
  const std::string job = await_state("done")["id"];
  EXPECT_EQ(contents("seen-1"), fmt::format("{0}|{0}\n|hush|hush", odd));
  EXPECT_THAT(shell("scontrol show job " + job), HasSubstr("Comment=" + odd));
  EXPECT_THAT(contents("processes-1"), AllOf(HasSubstr("supervise"), Not(HasSubstr("PASSWORD=hush"))));
  EXPECT_EQ(attempt_shell("grep -r hush jobs/").status, 1);
  EXPECT_FALSE(fs::exists(directory / "made"));
}

TEST_F(OnSlurm, SilentSlowDownsAreCaught) {
  const auto training = fmt::format("windlass {} --iters 1", kTraining);
  expect_failure(attempt_shell("srun --nodes=2 " + training), 2, "srun --mpi=pmix");
  EXPECT_FALSE(fs::exists(folder_ / "runs"));
  EXPECT_THAT(shell("srun --mpi=pmix --cpus-per-task=8 taskset -c $(awk '/Cpus_allowed_list/ {print $2 + 0}' "
                    "/proc/self/status) " +
                    training),
              HasSubstr("warning: Slurm granted each task 8 CPUs, but rank 0"));
  EXPECT_THAT(shell("salloc --quiet --ntasks=4 " + training),
              HasSubstr("warning: Slurm granted 4 tasks, but this is one rank"));
}

class ShippedScripts : public OnSlurm {
 protected:
  static constexpr auto kOptions = "--net conv.prototxt --threads 1";

  std::string sbatch(const std::string& script, const std::string& arguments, const std::string& placement = "") const {
    const auto job = shell(fmt::format("sbatch --parsable {} '{}' {} {}", placement,
                                       fs::absolute("slurm/" + script).string(), arguments, kOptions));
    return job.substr(0, job.find('\n'));
  }
};

TEST_F(ShippedScripts, TheCpuOneAndTheSweepRun) {
  sbatch("cpu.sbatch", "--iters 10 --out cpu");
  sbatch("sweep.sbatch", "sweep --iters 30");
  until("test -e sweep/report.html && test -e cpu/summary.json");
  EXPECT_EQ(summary("cpu")["workers"], 4);
  std::vector<std::tuple<int, int, int>> points;
  for (const Json sweep = Json::parse(contents("sweep/sweep.json")); const Json& result : sweep["results"])
    points.emplace_back(result["workers"], result["hosts"], result["rounds"]);
  EXPECT_THAT(points, ElementsAre(std::tuple(1, 1, 3), std::tuple(2, 1, 3), std::tuple(4, 2, 3)));
}

TEST_F(OnSlurm, ASweepsJobsOutliveItAndAreCollectedByTheSameCommand) {
  const auto sweep = fmt::format(
      "windlass sweep --slurm --workers 1,2 --ranks-per-node 1 --rounds 1 --time 5m --out 'a $(b)' -- {} --iters 20 "
      "-- peer broken false",
      kTraining);
  const std::string blocker =
      shell("sbatch --parsable --job-name=windlass-sweep --output=/dev/null --wrap 'sleep 300'");
  const Outcome stopped =
      attempt_shell(sweep + " 2>said & until grep -qs Waiting said; do sleep 0.1; done; kill $!; wait $!");
  EXPECT_EQ(stopped.status, 75) << stopped << contents("said");
  EXPECT_THAT(contents("a $(b)/sweep.csv"), HasSubstr("not yet run"));

  const Outcome collected = attempt_shell(
      sweep + " 2>again & until grep -qs Waiting again; do sleep 0.1; done; scancel " + blocker + "wait $!");
  EXPECT_EQ(collected.status, 1) << collected;
  const auto job_ids = [&](const std::string& file) {
    return contents(file).substr(0, contents(file).find("Waiting"));
  };
  EXPECT_EQ(job_ids("again"), job_ids("said"));
  const Json results = Json::parse(contents("a $(b)/sweep.json"))["results"];
  ASSERT_EQ(results.size(), 4);
  EXPECT_EQ(results[2]["rounds"], 1) << results[2];
  EXPECT_EQ(results[2]["hosts"], 2);
  EXPECT_THAT(results[3]["note"].get<std::string>(), HasSubstr("failed: status 1"));
}

TEST_F(ShippedScripts, TheGpuOnesRunOnSimulatedGpus) {
  environment_["SIMULATED_GPUS"] = "4";
  sbatch("gpu.sbatch", "--iters 5 --out gpu");
  until("test -e gpu/summary.json");
  sbatch("servers.sbatch", "--iters 5 --out served", "--partition=cpu : --partition=gpu");
  until("test -e served/summary.json");
  EXPECT_EQ(summary("gpu")["workers"], 4);
  EXPECT_THAT(summary("gpu")["device"].get<std::string>(), HasSubstr("imulated"));
  EXPECT_EQ(summary("served")["servers"], 2);
  EXPECT_EQ(summary("served")["workers"], 4);
}

TEST_F(ShippedScripts, TheRequeueOneContinuesItsRun) {
  const auto job = sbatch("requeue.sbatch", fmt::format("run --val-every 50 {}", kEndless));
  until("test -s run/metrics.jsonl");
  shell("scancel --signal=USR1 " + job);
  until(fmt::format("grep -q 'resuming at step' slurm-{}.out", job));
  EXPECT_THAT(shell("scontrol show job " + job), HasSubstr("Restarts=1"));
}

}  // namespace
}  // namespace windlass::testing
