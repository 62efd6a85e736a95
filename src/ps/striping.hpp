#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/range.hpp"
#include "base/shape.hpp"

namespace windlass {

/// A stretch of the arena that is exchanged as soon as backward has finished it.
struct Bucket {
  Range range;
  std::vector<Range> pieces;  // by owner; some may be empty
};

/// Cuts an arena into at least one bucket, listed from its end as backward finishes them, and stripes each over all
/// owners in whole cache lines. Owners' totals differ by under two lines. Buckets shrink towards the front, because
/// nothing can hide the exchange of the last.
std::vector<Bucket> stripe(std::int64_t weight_count, int owners, std::int64_t smallest_bucket,
                           std::int64_t largest_bucket = kMaxElements);

/// The same for what is left of the arena between the ascending ranges `left_out`.
std::vector<Bucket> stripe_around(std::span<const Range> left_out, std::int64_t weight_count, int owners,
                                  std::int64_t smallest_bucket, std::int64_t largest_bucket);

}  // namespace windlass
