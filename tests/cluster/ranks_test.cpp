#include <csignal>

#include "cluster/launching.hpp"
#include "support/scratch_folder.hpp"

namespace windlass::testing {
namespace {

// The "check" scenario compares both modes with a sequential model, and every replica with the others, under each
// update rule, with and without clipping, for arenas from none to many buckets and for runs from zero steps.

TEST(Exchange, OneRankIsTheSameWithAndWithoutALauncher) {
  auto alone = scenario("check", {0});
  alone.environment["OMPI_MCA_pml"] = "none-such";  // would stop MPI from starting
  EXPECT_EQ(expect_checks_pass(alone, 1), expect_checks_pass(on_ranks(1, scenario("check", {0})), 1));
}

TEST(Exchange, MatchesTheModelOnTwoRanks) { expect_checks_pass(on_ranks(2, scenario("check", {0, 1})), 2); }

TEST(Exchange, MatchesTheModelOnThreeRanksAndRepeatsBitForBit) {
  const auto command = on_ranks(3, scenario("check", {0, 1, 2}));
  EXPECT_EQ(lines_of(expect_checks_pass(command, 3)), lines_of(expect_checks_pass(command, 3)));
}

TEST(Exchange, MatchesTheModelOnSevenRanks) { expect_checks_pass(on_ranks(7, scenario("check", {0, 1, 2, 3})), 4); }

// The "modes" scenario runs every other rule under random delays, and replays what the workers saw in a sequential
// model: each pull must be one version within the bound, and each push applied once or counted as discarded.

TEST(Modes, FollowTheirRulesOnOneRank) { expect_checks_pass(scenario("modes", {0}), 1); }

TEST(Modes, FollowTheirRulesOnFiveRanks) { expect_checks_pass(on_ranks(5, scenario("modes", {0, 1, 2, 4})), 4); }

TEST(Layouts, OneWithoutWorkersIsRefused) {
  expect_one_error(on_ranks(2, scenario("check", {2})), 2, "--servers 2 leaves no worker among 2 ranks");
  expect_one_error(scenario("check", {1}), 2, "--servers 1 leaves no worker among 1 rank:");
}

TEST(Layouts, RanksMustAgreeOnTheServers) {
  expect_one_error(on_ranks(3, scenario("disagree-on-servers", {0})), 2, "--servers differs between rank 0 .* rank 2 ");
}

TEST(Errors, OneThatAllRanksShareIsPrintedOnce) {
  expect_one_error(on_ranks(3, scenario("refuse-on-all", {1})), 2, "no such file\n");
}

TEST(Errors, OneInASetUpStageStopsAllRanks) {
  expect_one_error(on_ranks(3, scenario("refuse-on-workers", {1})), 2, "rank 1 .worker 0 on .*: no such file\n");
}

TEST(Errors, OneBeforeACollectiveLeavesNoRankWaiting) {
  expect_one_error(on_ranks(3, scenario("throw-before-a-collective", {1})), 1, "rank 2 .worker 1 on .*: disk on fire");
}

TEST(Errors, SeveralInMidRunAbortWithOneMessage) {
  expect_one_error(on_ranks(4, scenario("refuse-in-training", {1})), 2, "rank [23] .worker [12] on .*: bad record");
}

TEST(Errors, OneOnAServerInMidRunNamesItsRoleAndHost) {
  expect_one_error(on_ranks(4, scenario("throw-on-server", {2})), 1, "rank 0 .server 0 on .+.: disk on fire");
}

TEST(Deadlines, NameAFrozenWorker) {
  expect_one_error(on_ranks(3, scenario("freeze", {1})), 1,
                   "rank [01] .*gave up after 2 s .* of step 1: rank 2 .worker 1 on [^;]* does not answer\n");
}

TEST(Deadlines, NameAFrozenRankWhileAnotherWorksPatiently) {
  expect_one_error(on_ranks(3, scenario("freeze-beside-patient-work", {0})), 1,
                   "rank 0 .*: rank 2 .worker 2 on [^;]* does not answer");
}

// ps-lite issue 68: a dead server hangs the job. The launcher always names the rank. Its neighbour adds the role, but
// has only a quarter of a second for that, which a busy machine may not grant at the first try.
TEST(Deadlines, NameAKilledServerBeforeTheLauncherEndsTheOthers) {
  const auto names_the_role =
      ::testing::ContainsRegex("windlass: rank 1 .*weights of step 0: rank 0 .server 0 on .* does not answer\n");
  Outcome outcome;
  for (int tries = 0; tries < 10 && !::testing::Value(outcome.err, names_the_role); ++tries) {
    outcome = run(on_ranks(3, scenario("kill-server", {1})));
    ASSERT_EQ(outcome.status, 128 + SIGKILL) << outcome;
    EXPECT_THAT(outcome.err, ::testing::HasSubstr("process rank 0 with PID"));
  }
  EXPECT_THAT(outcome.err, names_the_role);
}

TEST(Deadlines, EndPatientWorkThatIsStuckButNotWorkThatIsSlow) {
  expect_one_error(on_ranks(2, scenario("stuck-patient-work", {0})), 1, "rank 0 .*: rank 1 .* is still busy\n");
  const auto slow = run(on_ranks(2, scenario("slow-patient-work", {0})));
  EXPECT_EQ(slow.status, 0) << slow;
}

TEST(Deadlines, NameAWorkerThatIsStuckButAlive) {
  expect_one_error(on_ranks(2, scenario("dawdle", {0})), 1, "rank 0 .*weights of step 1: rank 1 .* is still busy\n");
}

TEST(Deadlines, SparePatientWorkWhileTheOthersSleep) {
  const auto outcome = run(on_ranks(3, scenario("long-pause", {1})));
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST(Transports, MissingOneSidedComponentsNameTheFix) {
  auto command = scenario("check", {0});
  command.environment["OMPI_MCA_osc"] = "^sm,rdma,ucx,pt2pt";
  expect_one_error(on_ranks(2, command), 1, "creating an MPI window failed.*set OMPI_MCA_osc=sm,rdma");
}

/// With nothing chosen in the environment, and any network kept to loopback.
Command with_default_transports(Command command) {
  command = on_ranks(2, command);
  command.argv.insert(command.argv.begin(), {"env", "-u", "OMPI_MCA_pml", "-u", "OMPI_MCA_btl", "-u", "OMPI_MCA_osc"});
  command.environment.insert({{"OMPI_MCA_btl_tcp_if_include", "lo"},
                              {"UCX_TLS", "self,sm"},
                              {"FI_PROVIDER", "shm"},
                              {"OMPI_MCA_btl_base_verbose", "10"}});
  return command;
}

TEST(Transports, OneHostUsesOnlySharedMemoryUnlessTheSiteHasChosen) {
  const auto unset = run(with_default_transports(scenario("nothing", {0})));
  EXPECT_EQ(unset.status, 0) << unset;
  EXPECT_THAT(unset.err, ::testing::HasSubstr("initializing btl component sm"));
  EXPECT_THAT(unset.err, ::testing::Not(::testing::HasSubstr("initializing btl component tcp")));

  const ScratchFolder site;
  auto command = with_default_transports(scenario("nothing", {0}));
  command.environment["OMPI_MCA_mca_base_param_files"] = site.write("site.conf", "pml = ob1\nbtl = self,sm,tcp\n");
  EXPECT_THAT(run(command).err, ::testing::HasSubstr("initializing btl component tcp"));
}

}  // namespace
}  // namespace windlass::testing
