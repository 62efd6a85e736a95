#pragma once

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>
#include <string>

#include "support/process.hpp"
#include "support/scratch_folder.hpp"

namespace windlass::testing {

inline Command library_scenario(const std::string& name, const ScratchFolder& folder, const std::string& thread_level) {
  return {.argv = {LIBRARY_SCENARIOS, name, folder.path(), thread_level},
          .environment = {{"OMP_NUM_THREADS", "1"}},
          .timeout = std::chrono::seconds(240)};
}

/// Returns the standard output.
inline std::string succeed(const Command& command) {
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << outcome;
  return outcome.out;
}

inline void expect_checked(const Command& command) {
  EXPECT_EQ(succeed(command), "checked\nchecked\nchecked\nchecked\n");
}

inline std::string contents_of(const std::filesystem::path& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

}  // namespace windlass::testing
