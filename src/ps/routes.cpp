#include "ps/routes.hpp"

#include <algorithm>

namespace windlass {
namespace {

/// How many buckets can be on their way to an owner at once. One other host's gradients always have room, since they
/// are no larger than the shard, and a clipping owner then reads them where they land.
std::size_t buckets_in_flight(const std::vector<Bucket>& buckets, int owner, std::int64_t other_hosts,
                              const WireSettings& wire) {
  std::int64_t shard = 0;
  std::int64_t largest = 0;
  for (const Bucket& bucket : buckets) {
    shard += bucket.pieces[owner].size();
    largest = std::max(largest, bucket.pieces[owner].size());
  }
  if (other_hosts < 2 || other_hosts * shard <= wire.inbox_floats) return buckets.size();
  return std::min<std::size_t>(buckets.size(), std::max<std::int64_t>(wire.inbox_floats / (other_hosts * largest), 2));
}

/// The links between an owner and one other host, by bucket. Buckets that share a slot share their relay.
std::vector<Link> link_host(const RankInfo& owner, const std::vector<int>& workers, const std::vector<Bucket>& buckets,
                            std::size_t in_flight, const WireSettings& wire, SlotAllocator& slots) {
  const auto floats = [&](std::size_t bucket) { return wire.floats_for(buckets[bucket].pieces[owner.index]); };
  std::vector<Link> links(buckets.size());
  for (std::size_t first = 0; first < in_flight; ++first) {
    const int relay = workers[(first + owner.index) % workers.size()];
    std::int64_t room = 0;
    Link link{.vacancy = slots.take(relay, 0), .turns = 0};
    for (std::size_t bucket = first; bucket < buckets.size(); bucket += in_flight, ++link.turns)
      room = std::max(room, floats(bucket));
    link.gradients = slots.take(owner.rank, room);
    for (std::size_t bucket = first; bucket < buckets.size(); bucket += in_flight, ++link.turn) {
      link.gradients.size = floats(bucket);
      link.weights = slots.take(relay, floats(bucket));
      links[bucket] = link;
    }
  }
  return links;
}

}  // namespace

Role owning_role(const JobLayout& layout) { return layout.count(Role::server) > 0 ? Role::server : Role::worker; }

std::vector<std::vector<int>> workers_by_host(const JobLayout& layout) {
  std::vector<std::vector<int>> hosts(layout.host_count());
  for (const auto& rank : layout.ranks) {
    if (rank.role == Role::worker) hosts[rank.host_index].push_back(rank.rank);
  }
  std::erase_if(hosts, [](const auto& workers) { return workers.empty(); });
  return hosts;
}

std::int64_t largest_bucket(const JobLayout& layout, const WireSettings& wire) {
  return wire.inbox_floats / (2 * std::ssize(workers_by_host(layout))) * layout.count(owning_role(layout));
}

Routes plan_routes(const JobLayout& layout, int rank, const std::vector<Bucket>& buckets, const WireSettings& wire,
                   SlotAllocator& slots) {
  Routes routes;
  const auto hosts = workers_by_host(layout);
  const Role owners = owning_role(layout);
  for (const auto& owner : layout.ranks) {
    if (owner.role != owners) continue;
    const auto is_elsewhere = [&](const auto& workers) {
      return layout.ranks[workers[0]].host_index != owner.host_index;
    };
    const auto other_hosts = std::ranges::count_if(hosts, is_elsewhere);
    const auto in_flight = buckets_in_flight(buckets, owner.index, other_hosts, wire);
    if (owner.rank == rank) routes.owned.resize(buckets.size());
    for (const auto& workers : hosts) {
      if (!is_elsewhere(workers)) continue;
      const auto links = link_host(owner, workers, buckets, in_flight, wire, slots);
      for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
        const Link& link = links[bucket];
        const bool staged = workers.size() > 1 || wire.bf16;
        const auto staging = staged ? std::optional(slots.take(link.weights.rank, link.weights.size)) : std::nullopt;
        if (owner.rank == rank) routes.owned[bucket].push_back(link);
        if (link.weights.rank == rank)
          routes.relayed.push_back({bucket, buckets[bucket].pieces[owner.index], link, staging});
      }
    }
    for (std::size_t bucket = 0; bucket < buckets.size() && wire.bf16 && other_hosts > 0; ++bucket) {
      const Slot changes = slots.take(owner.rank, wire.floats_for(buckets[bucket].pieces[owner.index]));
      if (owner.rank == rank) routes.rounded_changes.push_back(changes);
    }
  }
  std::ranges::stable_sort(routes.relayed, {}, &Relay::bucket);
  return routes;
}

}  // namespace windlass
