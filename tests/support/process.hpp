#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <ostream>
#include <string>
#include <vector>

namespace windlass::testing {

struct Command {
  std::vector<std::string> argv;                   // the program is looked up on PATH; no shell is involved
  std::map<std::string, std::string> environment;  // on top of ours
  std::filesystem::path directory;                 // empty for ours
  std::chrono::duration<double> timeout = std::chrono::seconds(120);
};

struct Outcome {
  int status = 0;  // as a shell reports it: 128 + N for signal N
  bool timed_out = false;
  std::string out;
  std::string err;
};

/// For failure messages, as in `ASSERT_EQ(outcome.status, 0) << outcome`.
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

/// Runs a command to its end, with no input, in a process group of its own that is killed if time runs out.
Outcome run(const Command& command);

/// `program` as `ranks` unbound ranks on this host, which talk through shared memory. Its own environment wins over
/// these settings.
Command on_ranks(int ranks, Command program);

}  // namespace windlass::testing
