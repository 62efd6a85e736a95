#include "support/hosts.hpp"

#include "launching.hpp"

namespace windlass::testing {
namespace {

// With one thread, transfers between hosts move only while their ranks wait.
TEST(LibraryOnHosts, NeedsNoHelperThread) {
  if (const auto why = Hosts::unavailable()) GTEST_SKIP() << *why;
  const Hosts hosts;
  for (const char* scenario : {"guest", "training", "modes"}) {
    const ScratchFolder folder;
    expect_checked(hosts.on_ranks({2, 2}, library_scenario(scenario, folder, "single")));
  }
}

}  // namespace
}  // namespace windlass::testing
