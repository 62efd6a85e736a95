#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

namespace windlass::launch {

/// A program, found on PATH, with no input and the default for every signal. No shell is involved.
class Child {
 public:
  /// `output` and `errors` are descriptors. A detached child has a session of its own, out of a terminal's reach.
  Child(const std::vector<std::string>& command, int output, int errors, bool detached = false);

  pid_t id() const { return id_; }

  /// Nothing while it runs; then the status as a shell gives it, 128 + N for signal N.
  std::optional<int> status();
  int wait();

  void signal(int number);

 private:
  std::optional<int> reap(int options);

  pid_t id_ = 0;
  std::optional<int> status_;
};

struct Captured {
  int status = 0;
  std::string out;
  std::string errors;
};

Captured capture(const std::vector<std::string>& command);

/// Where PATH has a program, or a name with a slash leads to one.
std::optional<std::filesystem::path> find_program(const std::string& name);

/// Holds signals back until they are asked for, from now until the process ends.
class Signals {
 public:
  explicit Signals(std::initializer_list<int> numbers);

  /// One that has arrived, or 0 after `patience`.
  int next(std::chrono::milliseconds patience) const;

 private:
  sigset_t numbers_{};
};

}  // namespace windlass::launch
