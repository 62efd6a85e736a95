#include "cluster/layout.hpp"

#include <algorithm>
#include <map>

#include "base/fail.hpp"

namespace windlass {

std::string to_string(Role role) { return role == Role::server ? "server" : "worker"; }

std::string to_string(const RankInfo& rank) {
  return fmt::format("rank {} ({} {} on {})", rank.rank, to_string(rank.role), rank.index, rank.host);
}

void JobLayout::assign_roles(int servers) {
  if (servers < 0) refuse("--servers {} is negative", servers);
  if (servers >= std::ssize(ranks)) {
    refuse("--servers {} leaves no worker among {} rank{}: start at least {}, as in `mpirun -n {}`", servers,
           ranks.size(), ranks.size() == 1 ? "" : "s", servers + 1L, servers + 1L);
  }
  for (auto& rank : ranks) {
    rank.role = rank.rank < servers ? Role::server : Role::worker;
    rank.index = rank.rank < servers ? rank.rank : rank.rank - servers;
  }
}

int JobLayout::count(Role role) const { return static_cast<int>(std::ranges::count(ranks, role, &RankInfo::role)); }

int JobLayout::host_count() const { return std::ranges::max_element(ranks, {}, &RankInfo::host_index)->host_index + 1; }

std::vector<int> JobLayout::select(const std::function<bool(const RankInfo&)>& wanted) const {
  std::vector<int> selected;
  for (const auto& rank : ranks) {
    if (wanted(rank)) selected.push_back(rank.rank);
  }
  return selected;
}

double JobLayout::core_share(int rank, bool counting_servers) const {
  const auto& self = ranks.at(rank);
  std::map<int, int> users;
  for (const auto& other : ranks) {
    if (other.host_index != self.host_index || (other.role == Role::server && !counting_servers)) continue;
    for (const int core : other.cores) ++users[core];
  }
  double share = 1e-9;  // so that thirds add up to a whole
  for (const int core : self.cores) share += 1.0 / users.at(core);
  return share;
}

int JobLayout::default_threads(int rank) const {
  return std::max(1, static_cast<int>(core_share(rank, ranks.at(rank).role == Role::server)));
}

bool JobLayout::crowded(int rank) const { return core_share(rank, true) < 1; }

}  // namespace windlass
