#include "tables/table_launch.hpp"

namespace windlass::testing {
namespace {

TEST(Tables, MatchAMapWithoutALauncher) { expect_checks_pass(table_scenario("check", ScratchFolder(), {0}), 1); }

}  // namespace
}  // namespace windlass::testing
