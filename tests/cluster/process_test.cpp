#include "support/process.hpp"

#include <gmock/gmock.h>

#include "support/scratch_folder.hpp"

namespace windlass::testing {
namespace {

TEST(Process, RunsWithItsArgumentsEnvironmentAndDirectory) {
  const ScratchFolder folder;
  folder.write("greeting", "hello ");
  const auto outcome =
      run({.argv = {"sh", "-c", R"(cat greeting; echo "$0"; echo "$NAME" >&2; exit 3)", "$(two words)"},
           .environment = {{"NAME", "a b"}},
           .directory = folder.path()});
  EXPECT_THAT(outcome, ::testing::FieldsAre(3, false, "hello $(two words)\n", "a b\n"));
}

TEST(Process, ErrorsAfterAZeroByteCanBeMatched) {
  EXPECT_THAT(run({.argv = {"sh", "-c", R"(printf 'first\n\000rank 0\n' >&2)"}}).err,
              ::testing::ContainsRegex("rank [0-9]"));
}

TEST(Process, IsEndedWhenTimeRunsOut) {
  const auto outcome = run({.argv = {"sleep", "100"}, .timeout = std::chrono::milliseconds(50)});
  EXPECT_TRUE(outcome.timed_out);
  EXPECT_GT(outcome.status, 128);
}

}  // namespace
}  // namespace windlass::testing
