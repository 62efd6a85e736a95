// `submit`, `status` and `cancel`, as far as they need no Slurm.

#include <fmt/format.h>

#include <csignal>

#include "jobs.hpp"

namespace windlass::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

TEST_F(Jobs, MistakesAreRefusedBeforeAnythingIsMade) {
  folder_.write("set/%j", "");
  folder_.write("bad.toml", "wrokers = 2\n");
  folder_.write("none.toml", "workers = 0\n");
  const std::vector<std::pair<Words, std::string>> mistakes{
      {{"--workers", "0"}, "--workers 0: expected a whole number from 1"},
      {{"train"}, "put -- before the job's command"},
      {{"--servers", "-1"}, "--servers -1: expected"},
      {{"--cores", "1.5"}, "--cores 1.5: expected"},
      {{"--workers", "2", "--nodes", "3"}, "only 2 ranks"},
      {{"--time", "soon"}, "--time soon: expected"},
      {{"--time", "2", "--stop-margin", "120"}, "leaves nothing of --time"},
      {{"--name", "a b"}, "--name \"a b\""},
      {{"--name", "50%"}, "--name \"50%\""},
      {{"--account", "$(id)"}, "--account \"$(id)\""},
      {{"--partition", "p\n#SBATCH --uid=0"}, R"(--partition "p\n#SBATCH)"},
      {{"--sbatch=--comment=a\nid"}, "on one line"},
      {{"--sbatch=--ntasks=9"}, "our own choice"},
      {{"--env", "A B=1"}, "NAME=VALUE"},
      {{"--stage", "set"}, "sbcast would change the name \"%j\""},
      {{"--stage", "absent"}, "--stage absent: no such file"},
      {{"--servers", "1", "--gpus", "1", "--launcher", "mpirun"}, "use --launcher srun"},
      {{"--config", "bad.toml"}, "bad.toml: \"wrokers\" is not an option"},
      {{"--config", "none.toml"}, "none.toml: --workers 0: expected"},
      {{"--", "train", "--servers", "1"}, "give the count to submit alone"},
      {{"--", "train", "--net", "m.onnx"}, "needs a --loss"},
      {{"--", "train", "--lr", "fast"}, "train: --lr fast: expected"},
      {{"--workers", "2", "--servers", "1", "--", "train", "--backup-workers", "2"}, "--backup-workers"},
      {{"--", "./absent"}, "./absent: is neither"},
      {{"--"}, "give a command after --"}};
  for (auto [words, cause] : mistakes) {
    if (std::ranges::count(words, "--") == 0) words.insert(words.end(), {"--", "train"});
    expect_failure(attempt("submit", words), 2, cause);
  }
  expect_failure(attempt("status"), 2, "there is no job");
  EXPECT_FALSE(fs::exists(folder_ / "jobs"));
}

TEST_F(Jobs, AConfigFileGivesTheScriptThatItsOptionsGive) {
  const auto script = expect_success(
      "submit --dry-run --workers 8 --servers 2 --cores 4 --memory 6G --gpus 1 --server-cores 2 --partition gpu "
      "--server-partition cpu "
      "--account lab --time 2h --name big --env A=1 --env B=2 --sbatch=--qos=high -- train --net n");
  EXPECT_THAT(
      script,
      AllOf(HasSubstr("--ntasks=2\n#SBATCH --cpus-per-task=2\n#SBATCH --mem-per-cpu=3072M\n#SBATCH --partition=cpu\n"),
            HasSubstr(
                "--cpus-per-task=4\n#SBATCH --mem-per-cpu=1536M\n#SBATCH --gpus-per-task=1\n#SBATCH --partition=gpu\n"),
            HasSubstr("train --net n --servers 2 --device cuda --out jobs/big-1/run\n")));
  EXPECT_EQ(occurrences(script, "--account=lab\n#SBATCH --time=2:00:00\n#SBATCH --qos=high\n"), 2);
  folder_.write(
      "clean",
      "workers = 3\nservers = 2\ncores = 4\nmemory = \"6G\"\ngpus = 1\nserver-cores = 2\npartition = \"gpu\"\n"
      "server-partition = \"cpu\"\naccount = \"lab\"\ntime = \"2h\"\nname = \"big\"\nenv = [\"A=1\"]\nsbatch = "
      "[\"--qos=high\"]\n");
  folder_.write("typed",
                "\xef\xbb\xbf# My job\r\n[submit]\r\nWorkers=3\r\nservers\t= 2 # "
                "few\r\n\r\ncores=4\r\nmemory=6gb\r\ngpus=1\r\nserver_cores=2\r\n"
                "partition=gpu\r\nserver_partition='cpu'\r\naccount=lab\r\ntime=2:00:00\r\nname=big\r\nenv=A="
                "1\r\nsbatch=--qos=high");
  for (const auto* file : {"clean", "typed"}) {
    EXPECT_EQ(expect_success(
                  fmt::format("submit --dry-run --workers 8 --config {} --env B=2 -- windlass train --net n", file)),
              script);
  }
  EXPECT_FALSE(fs::exists(folder_ / "jobs"));
}

TEST_F(Jobs, ALocalJobIsFollowedToItsEnd) {
  const auto printed = expect_success(fmt::format(
      "submit --local --workers 2 --servers 1 --stage train.h5 -- {} --data train.h5 --iters 20", kTraining));
  EXPECT_THAT(printed, AllOf(HasSubstr("1 server and 2 workers"), HasSubstr("done: 20 steps")));
  EXPECT_THAT(expect_success("status windlass-1"),
              AllOf(HasSubstr("state     done"), HasSubstr("step 20"), HasSubstr("rank 2    worker 1 on ")));
  EXPECT_THAT(expect_success("cancel jobs/windlass-1/run"), HasSubstr("has already ended: done"));
  EXPECT_THAT(contents("jobs/windlass-1/run/fabric.json"), HasSubstr("MPI"));
}

TEST_F(Jobs, ALibraryUsersProgramGetsItsRolesAndItsWords) {
  const Words odd{"a b", "it's \"so\"", "$(touch made)", "%j", "a\n#SBATCH --hold", "", "[a,b]", "--", "--help"};
  Words words{OWN_PROGRAM};
  words.insert(words.end(), odd.begin(), odd.end());
  const Json spec = Json::parse(expect_success("submit --local --wait --workers 2 --servers 1 --", words));
  EXPECT_EQ(spec["ranks"][0]["role"], "server");
  await_state("done");
  std::string expected = "worker 1 of 1+2";
  for (const auto& word : odd) expected += '[' + word + ']';
  EXPECT_THAT(contents("jobs/windlass-1/rank-2.log"), HasSubstr(expected));
  EXPECT_FALSE(fs::exists(folder_ / "made"));
}

TEST_F(Jobs, AKilledRankIsNamedAndTheRunContinues) {
  submit_interruptible("--local --workers 2 --max-restarts 0", "--checkpoint-every 100");
  await_progress("checkpoint");
  kill(std::stoi(contents("pid-1")), SIGKILL);
  await([](const Json& now) { return now["restarts"] == 1; });
  EXPECT_THAT(expect_success("status"), HasSubstr("rank 1: ended by signal 9"));
  expect_same_undisturbed("--local --workers 2", finish_restarted());
}

TEST_F(Jobs, OnlyRestartsWithoutProgressCount) {
  // Status 75 is a program's word that it has saved its work.
  const auto statuses = "set -- 1 1 75 1 75 75 3 3 3 0; shift $((WINDLASS_START - 1)); exit $1";
  const Outcome outcome = attempt("submit --local --max-restarts 2 -- sh -c", {statuses});
  expect_failure(outcome, 1, "rank 0: ended with status 3");
  EXPECT_THAT(outcome.err, HasSubstr("giving up after 2 restarts without progress"));
  EXPECT_EQ(status()["restarts"], 8);
}

TEST_F(Jobs, ResultsNeverGoToTheStagedCopies) {
  folder_.write("train/a.h5", "");
  folder_.write("train/run/cluster.json", "");
  EXPECT_THAT(
      expect_success("submit --local --dry-run --stage train -- train --net conv.prototxt --data train/a.h5 --weights "
                     "train/later --out train/run"),
      HasSubstr(
          " train --net conv.prototxt --data \"$WINDLASS_STAGE\"/train/a.h5 --weights train/later --out train/run"));
}

TEST_F(Jobs, BadInputIsNotRetriedAndAnUnfinishedRunIsNotDone) {
  EXPECT_EQ(attempt("submit --local --workers 2 -- train --net absent.prototxt").status, 2);
  EXPECT_THAT(expect_success("status"),
              AllOf(HasSubstr("state     failed\n"), HasSubstr("cause     rank 0: absent.prototxt: cannot open")));
  expect_failure(attempt("submit --local --wait --out nowhere -- true"), 1, "left no finished run in nowhere");
}

TEST_F(Jobs, CancellingALocalJobSavesACheckpoint) {
  const auto training = fmt::format("-- {}{} --out run", kTraining, kEndless);
  expect_success("submit --local --wait --workers 2 " + training);
  await_progress();
  EXPECT_EQ(attempt("submit --local " + training).status, 2);  // which must not hide the first
  EXPECT_THAT(expect_success("cancel"), HasSubstr("cancelled, with a checkpoint at step"));
  EXPECT_THAT(expect_success("status windlass-1"), HasSubstr("cancelled"));
}

}  // namespace
}  // namespace windlass::testing
