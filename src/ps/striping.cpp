#include "ps/striping.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/portable.hpp"

namespace windlass {

std::vector<Bucket> stripe(std::int64_t weight_count, int owners, std::int64_t smallest_bucket,
                           std::int64_t largest_bucket) {
  expect(weight_count >= 0 && owners > 0 && smallest_bucket > 0, "an arena has a size, owners and buckets");
  constexpr std::int64_t kLineFloats = 16;
  constexpr std::int64_t kMostGrowth = 32;
  constexpr std::int64_t kOwnersPerSmallestBucket = 8;  // with more, buckets grow so that pieces do not shrink
  const auto lines = ceil_div(weight_count, kLineFloats);
  const auto smallest =
      ceil_div(smallest_bucket, kLineFloats) * ceil_div<std::int64_t>(owners, kOwnersPerSmallestBucket);
  const auto largest = std::clamp(largest_bucket / kLineFloats, smallest, kMostGrowth * smallest);
  const auto floats = [&](std::int64_t begin, std::int64_t end) {
    return Range{std::min(begin * kLineFloats, weight_count), std::min(end * kLineFloats, weight_count)};
  };

  std::vector<Bucket> buckets;
  std::int64_t line = 0;
  do {
    const auto size = std::min(std::clamp(line, smallest, largest), lines - line);
    Bucket bucket{.range = floats(line, line + size), .pieces = std::vector<Range>(owners)};
    for (int turn = 0; turn < owners; ++turn) {
      // The larger pieces come first, so the turns go on from where the last bucket's larger pieces stopped.
      const Range part = even_part(size, owners, turn);
      bucket.pieces[(line + turn) % owners] = floats(line + part.begin, line + part.end);
    }
    buckets.push_back(std::move(bucket));
    line += size;
  } while (line < lines);
  std::ranges::reverse(buckets);
  return buckets;
}

std::vector<Bucket> stripe_around(std::span<const Range> left_out, std::int64_t weight_count, int owners,
                                  std::int64_t smallest_bucket, std::int64_t largest_bucket) {
  std::vector<Bucket> buckets;
  for (auto i = std::ssize(left_out); i >= 0; --i) {
    const Range gap{i == 0 ? 0 : left_out[i - 1].end, i == std::ssize(left_out) ? weight_count : left_out[i].begin};
    if (gap.empty() && !(i == 0 && buckets.empty())) continue;
    const auto shift = [&](Range& range) { range = {gap.begin + range.begin, gap.begin + range.end}; };
    for (Bucket& bucket : stripe(gap.size(), owners, smallest_bucket, largest_bucket)) {
      shift(bucket.range);
      std::ranges::for_each(bucket.pieces, shift);
      buckets.push_back(std::move(bucket));
    }
  }
  return buckets;
}

}  // namespace windlass
