#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace windlass {

enum class Role : std::uint8_t { server, worker };

std::string to_string(Role role);

struct RankInfo {
  int rank = 0;
  Role role = Role::worker;
  int index = 0;  // among the ranks of its role
  std::string host;
  int host_index = 0;      // ranks that share memory have the same; hosts count from 0, by their lowest ranks
  std::vector<int> cores;  // that it may run on, each named by the number of its first hardware thread
};

/// "rank 2 (worker 1 on node7)".
std::string to_string(const RankInfo& rank);

/// Where every rank of a job runs, and as what.
struct JobLayout {
  std::vector<RankInfo> ranks;

  /// Makes the first `servers` ranks servers and the rest workers. Refuses a count that leaves no worker.
  void assign_roles(int servers);

  int count(Role role) const;
  int host_count() const;
  std::vector<int> select(const std::function<bool(const RankInfo&)>& wanted) const;

  /// The rank's share of its cores, at least 1. Workers share a core with each other; servers, which mostly sleep,
  /// take nothing from them.
  int default_threads(int rank) const;

  /// Whether the rank has less than a core to itself.
  bool crowded(int rank) const;

 private:
  double core_share(int rank, bool counting_servers) const;
};

}  // namespace windlass
