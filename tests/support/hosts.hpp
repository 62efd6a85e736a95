#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/process.hpp"
#include "support/scratch_folder.hpp"

namespace windlass::testing {

struct HostsOptions {
  int count = 2;
  std::string rate;             // of each host's link, as in "1gbit" or "100mbit"; empty for no limit
  std::string shm_size = "2g";  // of each host's /dev/shm
};

/// Hosts made of network namespaces on a private bridge, each with its own name and /dev/shm. They share the file
/// system, reach nothing else, and are removed at the end of the scope.
class Hosts {
 public:
  /// Why this machine cannot make hosts, if so: `if (const auto why = Hosts::unavailable()) GTEST_SKIP() << *why;`
  static std::optional<std::string> unavailable();

  explicit Hosts(const HostsOptions& options = {});

  /// `program` with `ranks[h]` consecutive ranks on host h, which is named "host<h>". Hosts talk over TCP.
  Command on_ranks(const std::vector<int>& ranks, Command program) const;

 private:
  class Namespace {
   public:
    explicit Namespace(std::string name);
    ~Namespace();
    Namespace(Namespace&& other) noexcept;
    Namespace& operator=(Namespace&&) = delete;
    const std::string& name() const { return name_; }

   private:
    std::string name_;
  };

  ScratchFolder folder_;
  std::vector<Namespace> namespaces_;  // the launcher's, which holds the bridge, then each host's
};

}  // namespace windlass::testing
