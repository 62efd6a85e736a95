#include "ps/routes.hpp"

namespace windlass {

Role owning_role(const JobLayout& layout) { return layout.count(Role::server) > 0 ? Role::server : Role::worker; }

Routes plan_routes(const JobLayout& layout, int rank, const std::vector<Bucket>& buckets) {
  std::vector<std::vector<int>> workers_by_host(layout.host_count());
  for (const auto& other : layout.ranks) {
    if (other.role == Role::worker) workers_by_host[other.host_index].push_back(other.rank);
  }
  std::vector<std::int64_t> mailbox_floats(layout.ranks.size());
  const auto new_slot = [&](int at, Range range) {
    const Slot slot{.rank = at, .offset = mailbox_floats[at], .size = range.size()};
    mailbox_floats[at] = slot.end();
    return slot;
  };

  Routes routes;
  const Role owners = owning_role(layout);
  if (layout.ranks[rank].role == owners) routes.owned.resize(buckets.size());
  for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
    for (const auto& owner : layout.ranks) {
      if (owner.role != owners) continue;
      const Range range = buckets[bucket].pieces[owner.index];
      for (const auto& workers : workers_by_host) {
        if (workers.empty() || layout.ranks[workers.front()].host_index == owner.host_index) continue;
        const int relay = workers[(bucket + owner.index) % workers.size()];
        const Link link{.gradients = new_slot(owner.rank, range), .weights = new_slot(relay, range)};
        const auto staging = workers.size() > 1 ? std::optional(new_slot(relay, range)) : std::nullopt;
        if (owner.rank == rank) routes.owned[bucket].push_back(link);
        if (relay == rank)
          routes.relayed.push_back({.bucket = bucket, .range = range, .link = link, .staging = staging});
      }
    }
  }
  routes.mailbox_floats = mailbox_floats[rank];
  return routes;
}

}  // namespace windlass
