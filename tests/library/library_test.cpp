#include "launching.hpp"

namespace windlass::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

TEST(Library, IsAGuestInAProgramWithOneThread) {
  const ScratchFolder folder;
  expect_checked(on_ranks(4, library_scenario("guest", folder, "single")));
}

TEST(Library, IsAGuestInAProgramWithManyThreads) {
  const ScratchFolder folder;
  expect_checked(on_ranks(4, library_scenario("guest", folder, "multiple")));
}

TEST(Library, TrainsAUsersModelAsAPlainLoopDoesOnAnyLayout) {
  const ScratchFolder folder;
  expect_checked(on_ranks(4, library_scenario("training", folder, "single")));
  EXPECT_THAT(contents_of(folder / "run-2-2-1/summary.json"), ContainsRegex(R"("servers": 2,.*"samples": 132,)"));
  EXPECT_THAT(contents_of(folder / "run-2-2-1/metrics.jsonl"), HasSubstr(R"("number":11)"));
}

TEST(Library, ContinuesAUsersRun) {
  const ScratchFolder folder;
  expect_checked(on_ranks(4, library_scenario("resuming", folder, "multiple")));
}

TEST(Library, TrainsAndResumesAUsersModelInEveryMode) {
  const ScratchFolder folder;
  expect_checked(on_ranks(4, library_scenario("modes", folder, "multiple")));
}

struct Fault {
  std::string name;
  int status = 1;
  std::string message;
};

class LibraryFault : public ::testing::TestWithParam<Fault> {};

TEST_P(LibraryFault, EndsTheJobWithOneMessage) {
  const ScratchFolder folder;
  folder.write("lines.txt", "good\r\n\r\ngood\r\nbad\r\n");
  const Outcome outcome = run(on_ranks(3, library_scenario(GetParam().name, folder, "single")));
  EXPECT_EQ(outcome.status, GetParam().status) << outcome;
  EXPECT_THAT(outcome.err, ContainsRegex("windlass: " + GetParam().message));
  EXPECT_EQ(outcome.err.find("windlass: "), outcome.err.rfind("windlass: ")) << outcome;
}

const std::string kServer = R"(rank 0 \(server 0 on [^)]*\))";
const std::string kFirst = R"(rank 1 \(worker 0 on [^)]*\))";
const std::string kLast = R"(rank 2 \(worker 1 on [^)]*\))";

INSTANTIATE_TEST_SUITE_P(
    Each, LibraryFault,
    ::testing::Values(Fault{"gradient", 1, kLast + ": the gradient function failed at step 3: on purpose"},
                      Fault{"validate", 1, kLast + ": the validation function failed after step 5: on purpose"},
                      Fault{"update", 1, kServer + ": the update rule failed at step 2: on purpose"},
                      Fault{"update-row", 1, ".*" + kServer + ": the update rule failed at step 2: on purpose"},
                      Fault{"combine", 1, kFirst + ": on purpose"},
                      Fault{"line", 1, kLast + ": .*lines.txt:4: on purpose"},
                      Fault{"hang", 1, ".*gave up after .*" + kLast + " does not answer"},
                      Fault{"samples", 2, ".*the model, or its number of samples, differs between " + kFirst},
                      Fault{"name", 2, ".*\"../up\" is no name for a model or a table"},
                      Fault{"batch", 2, "TrainingOptions::batch cannot be 0"}),
    [](const auto& fault) {
      std::string name = fault.param.name;
      std::ranges::replace(name, '-', '_');
      return name;
    });

}  // namespace
}  // namespace windlass::testing
