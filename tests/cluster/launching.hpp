#pragma once

#include <gmock/gmock.h>

#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "support/process.hpp"

namespace windlass::testing {

inline Command scenario(const std::string& name, const std::vector<int>& server_counts) {
  Command command{
      .argv = {RANK_SCENARIOS, name}, .environment = {{"OMP_NUM_THREADS", "1"}}, .timeout = std::chrono::seconds(240)};
  for (const int servers : server_counts) command.argv.push_back(std::to_string(servers));
  return command;
}

inline int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// The job ends by itself with `status`, having printed one error, which matches `pattern`.
inline void expect_one_error(const Command& command, int status, const std::string& pattern) {
  const auto outcome = run(command);
  EXPECT_EQ(outcome.status, status) << outcome;
  EXPECT_FALSE(outcome.timed_out);
  EXPECT_EQ(occurrences(outcome.err, "windlass: "), 1) << outcome;
  EXPECT_THAT(outcome.err, ::testing::ContainsRegex("windlass: " + pattern));
  EXPECT_EQ(outcome.out, "");
}

/// The "check" scenario passes quietly for `layouts` counts of servers. Returns the digests of its weights.
inline std::string expect_checks_pass(const Command& command, int layouts) {
  const auto outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << outcome;
  // Whatever it starts on other hosts, mpirun now and then warns of a harmless race of its own.
  EXPECT_EQ(occurrences(outcome.err, "\n"), occurrences(outcome.err, "plm:ssh: Warning: setpgid")) << outcome;
  EXPECT_EQ(occurrences(outcome.out, "checked "), layouts) << outcome;
  return outcome.out;
}

/// Lines from different ranks reach the launcher in any order.
inline std::multiset<std::string> lines_of(const std::string& text) {
  std::multiset<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.insert(line);
  return lines;
}

}  // namespace windlass::testing
