#include "tables/table_launch.hpp"

namespace windlass::testing {
namespace {

class TablesOnRanks : public ::testing::Test {
 protected:
  Command on(int ranks, const std::string& name, const std::vector<int>& servers) const {
    return on_ranks(ranks, table_scenario(name, folder_, servers));
  }

 private:
  ScratchFolder folder_;
};

TEST_F(TablesOnRanks, MatchAMapWithAndWithoutServers) { expect_checks_pass(on(4, "check", {0, 1, 2, 3}), 4); }

TEST_F(TablesOnRanks, MatchAMapWithoutAHelperThread) { expect_checks_pass(on(3, "check-unthreaded", {0, 1}), 2); }

TEST_F(TablesOnRanks, AnErrorThatNobodyWaitsForEndsTheJob) {
  expect_one_error(on(3, "unheard-throw", {1}), 1, "rank 2 .*on rank 0 .server 0.*no such luck");
}

TEST_F(TablesOnRanks, WorkersThatDifferOnAShapeAreRefused) {
  expect_one_error(on(3, "other-shape", {1}), 2, ".*the workers differ on");
}

TEST_F(TablesOnRanks, AServerThatUsesATableIsRefused) {
  expect_one_error(on(2, "use-on-server", {1}), 2, "rank 0 .*only workers use tables");
}

TEST_F(TablesOnRanks, AWorkerWhoseClockStandsStillIsNamed) {
  expect_one_error(on(3, "stuck-clock", {1}), 1, ".*gave up after .*rank 2 .worker 1 on .* is still busy");
}

}  // namespace
}  // namespace windlass::testing
