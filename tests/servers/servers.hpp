#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "support/process.hpp"

namespace windlass::testing {

/// Servers that CTest has started by `control`: "stores" or "slurm".
class Servers {
 public:
  /// Why they cannot run on this machine, if so. Where they can, but do not, the constructor throws.
  static std::optional<std::string> unavailable();

  explicit Servers(const std::string& kind);

  /// Their settings and logs.
  const std::filesystem::path& folder() const { return folder_; }

  /// Moves this thread, and what it starts from now on, into their network, which reaches nothing else.
  void join_network() const;

  /// `program` as a user of their machine would run it, with their clients on PATH.
  Command inside(Command program) const;

 private:
  std::filesystem::path folder_;
  std::string process_;
};

}  // namespace windlass::testing
