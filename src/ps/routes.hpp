#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "cluster/layout.hpp"
#include "cluster/mailboxes.hpp"
#include "ps/striping.hpp"
#include "ps/wire.hpp"

namespace windlass {

/// Lays out every rank's mailbox. Ranks that take the same slots in the same order agree on where they are.
class SlotAllocator {
 public:
  explicit SlotAllocator(const JobLayout& layout) : floats_(layout.ranks.size()) {}

  Slot take(int rank, std::int64_t size) {
    const Slot slot{.rank = rank, .offset = floats_[rank], .size = size};
    floats_[rank] = slot.end();
    return slot;
  }

  std::int64_t floats(int rank) const { return floats_[rank]; }

 private:
  std::vector<std::int64_t> floats_;
};

/// How a piece travels between its owner and one other host. One worker there, the relay, acts for the host.
struct Link {
  Slot gradients;          // at the owner
  Slot weights;            // at the relay
  Slot vacancy;            // at the relay, and empty: says that `gradients` is free for its next turn
  std::int64_t turn = 0;   // among the buckets that share `gradients`
  std::int64_t turns = 1;  // in a step

  bool has_next_turn() const { return turn + 1 < turns; }
};

/// A piece that this rank relays.
struct Relay {
  std::size_t bucket = 0;
  Range range;
  Link link;
  std::optional<Slot> staging;  // holds the host's sum, unless the relay's own gradients can go as they are
};

/// All that one rank sends and receives in a step. Every rank works out the same slots from the layout.
struct Routes {
  std::vector<std::vector<Link>> owned;  // by bucket, then by host; empty if this rank owns no shard
  std::vector<Slot> rounded_changes;     // by bucket: what this owner sends back when the wire is bf16
  std::vector<Relay> relayed;            // by bucket
};

/// The servers, or the workers if there are none.
Role owning_role(const JobLayout& layout);

/// The ranks of the workers of each host that has any.
std::vector<std::vector<int>> workers_by_host(const JobLayout& layout);

/// Small enough that an owner's inbox has room for two pieces from each host.
std::int64_t largest_bucket(const JobLayout& layout, const WireSettings& wire);

/// Where all hosts' gradients would not fit an owner's inbox, the buckets take turns in a few slots for each host.
Routes plan_routes(const JobLayout& layout, int rank, const std::vector<Bucket>& buckets, const WireSettings& wire,
                   SlotAllocator& slots);

}  // namespace windlass
