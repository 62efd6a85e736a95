#include "ps/striping.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/portable.hpp"

namespace windlass {

std::vector<Bucket> stripe(std::int64_t weight_count, int owners, std::int64_t smallest_bucket) {
  expect(weight_count >= 0 && owners > 0 && smallest_bucket > 0, "an arena has a size, owners and buckets");
  constexpr std::int64_t kLineFloats = 16;
  constexpr std::int64_t kMostGrowth = 32;
  constexpr std::int64_t kOwnersPerSmallestBucket = 8;  // with more, buckets grow so that pieces do not shrink
  const auto lines = ceil_div(weight_count, kLineFloats);
  const auto smallest =
      ceil_div(smallest_bucket, kLineFloats) * ceil_div<std::int64_t>(owners, kOwnersPerSmallestBucket);
  const auto floats = [&](std::int64_t begin, std::int64_t end) {
    return Range{std::min(begin * kLineFloats, weight_count), std::min(end * kLineFloats, weight_count)};
  };

  std::vector<Bucket> buckets;
  std::int64_t line = 0;
  do {
    const auto size = std::min(std::clamp(line, smallest, kMostGrowth * smallest), lines - line);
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

}  // namespace windlass
