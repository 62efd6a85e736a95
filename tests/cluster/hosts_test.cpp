#include "support/hosts.hpp"

#include <unistd.h>

#include <csignal>

#include "cluster/launching.hpp"

namespace windlass::testing {
namespace {

class AcrossHosts : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto why = Hosts::unavailable()) GTEST_SKIP() << *why;
  }
};

// With up to three servers, the first host has only workers, then both roles, then only servers.
TEST_F(AcrossHosts, TheExchangeMatchesTheModelWithSeveralRanksOnEach) {
  const auto digests = expect_checks_pass(Hosts().on_ranks({2, 3}, scenario("check", {0, 1, 2, 3})), 4);
  EXPECT_EQ(occurrences(digests, "on 2 hosts"), 4);
}

TEST_F(AcrossHosts, TheExchangeRepeatsBitForBitOverSlowLinks) {
  const Hosts hosts({.count = 3, .rate = "1gbit"});
  const auto command = hosts.on_ranks({1, 1, 1}, scenario("check", {0, 1}));
  EXPECT_EQ(lines_of(expect_checks_pass(command, 2)), lines_of(expect_checks_pass(command, 2)));
}

// Half precision would overflow at 65,504.
TEST_F(AcrossHosts, FourWorkersSending30000AsBf16GiveAFiniteSum) {
  expect_checks_pass(Hosts().on_ranks({1, 3}, scenario("large-values", {0})), 1);
}

TEST_F(AcrossHosts, AModelOfOverTwoGibibytesCrossesWhole) {
  if (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < (std::int64_t{20} << 30))
    GTEST_SKIP() << "needs 20 GiB of memory";
  expect_checks_pass(Hosts({.shm_size = "10g"}).on_ranks({1, 1}, scenario("large-model", {1})), 1);
}

TEST_F(AcrossHosts, EveryModeFollowsItsRule) {
  expect_checks_pass(Hosts().on_ranks({2, 3}, scenario("modes", {0, 1, 3})), 3);
}

// Open MPI issue 7631: a pull can wait for ever on a target that is not inside MPI.
TEST_F(AcrossHosts, APullFromABusyServerEndsOrNamesIt) {
  const Hosts hosts;
  const auto outcome = run(hosts.on_ranks({1, 2}, scenario("busy-server", {1})));
  EXPECT_EQ(outcome.status, 0) << outcome;
  expect_one_error(hosts.on_ranks({1, 2}, scenario("stuck-server", {1})), 1,
                   "rank [12] .worker . on host1.: gave up after .* rank 0 .server 0 on host0. is still busy");
}

TEST_F(AcrossHosts, AnErrorInMidTransferEndsTheJobCleanly) {
  expect_one_error(Hosts({.rate = "1gbit"}).on_ranks({1, 1}, scenario("refuse-on-all-mid-transfer", {0})), 2,
                   "bad record");
}

TEST_F(AcrossHosts, AFrozenServerIsNamed) {
  expect_one_error(Hosts().on_ranks({1, 1}, scenario("freeze-server", {1})), 1,
                   "rank 1 .worker 0 on host1.: gave up after .* rank 0 .server 0 on host0.");
}

TEST_F(AcrossHosts, TheLauncherBlamesAKilledServerAndNotItsPeer) {
  const auto outcome = run(Hosts().on_ranks({1, 1}, scenario("kill-server", {1})));
  EXPECT_EQ(outcome.status, 128 + SIGKILL) << outcome;
  EXPECT_THAT(outcome.err, ::testing::ContainsRegex("process rank 0 with PID [0-9]+ on node host0"));
}

// These hosts have a /dev/shm of their own.
TEST_F(AcrossHosts, NoSharedMemoryHasANameThatAKillCouldLeaveBehind) {
  const auto outcome = run(Hosts().on_ranks({2, 3}, scenario("list-shared-files", {1})));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "0 files\n");
}

TEST_F(AcrossHosts, PatientWorkIsSparedWhileTheOthersSleep) {
  const auto outcome = run(Hosts().on_ranks({1, 2}, scenario("long-pause", {1})));
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(AcrossHosts, TooLittleSharedMemoryIsAnError) {
  expect_one_error(Hosts({.count = 1, .shm_size = "100m"}).on_ranks({2}, scenario("big-model", {0})), 1,
                   "/dev/shm on host0 has no room for 129 MiB");
}

}  // namespace
}  // namespace windlass::testing
