#pragma once

#include <functional>
#include <optional>
#include <string>

namespace windlass {

/// An error in the form in which it travels between ranks.
struct Failure {
  int status = 1;  // 2 for an InputError
  std::string message;

  [[noreturn]] void raise() const;
};

/// Unwinds a rank after a failure that has been printed and that all ranks know of.
struct JobStopped {
  int status;
};

/// Runs `work` and returns what it threw, if anything but JobStopped.
std::optional<Failure> failure_of(const std::function<void()>& work);

void print_error(const std::string& message);

}  // namespace windlass
