#include "support/hosts.hpp"

#include "tables/table_launch.hpp"

namespace windlass::testing {
namespace {

// The first host has only workers, then both roles, then only servers.
TEST(TablesAcrossHosts, MatchAMap) {
  if (const auto why = Hosts::unavailable()) GTEST_SKIP() << *why;
  expect_checks_pass(Hosts().on_ranks({2, 2}, table_scenario("check", ScratchFolder(), {0, 1, 2})), 3);
}

}  // namespace
}  // namespace windlass::testing
