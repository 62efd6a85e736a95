#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "cluster/layout.hpp"
#include "cluster/mailboxes.hpp"
#include "ps/striping.hpp"

namespace windlass {

/// How a piece travels between its owner and one other host. One worker there, the relay, acts for the host.
struct Link {
  Slot gradients;  // at the owner
  Slot weights;    // at the relay
};

/// A piece that this rank relays.
struct Relay {
  std::size_t bucket = 0;
  Range range;
  Link link;
  std::optional<Slot> staging;  // holds the host's sum, unless the relay is its only worker
};

/// All that one rank sends and receives in a step. Every rank works out the same slots from the layout.
struct Routes {
  std::vector<std::vector<Link>> owned;  // by bucket, then by host; empty if this rank owns no shard
  std::vector<Relay> relayed;            // by bucket
  std::int64_t mailbox_floats = 0;
};

/// The servers, or the workers if there are none.
Role owning_role(const JobLayout& layout);

Routes plan_routes(const JobLayout& layout, int rank, const std::vector<Bucket>& buckets);

}  // namespace windlass
