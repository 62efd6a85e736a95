#pragma once

#include <algorithm>
#include <cstdint>

namespace windlass {

/// The half-open interval [begin, end).
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  constexpr std::int64_t size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool operator==(const Range&) const = default;
};

constexpr Range overlap(Range a, Range b) {
  const auto begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// Part `index` of [0, total) cut into `parts` whose sizes differ by at most one, the larger ones first.
constexpr Range even_part(std::int64_t total, std::int64_t parts, std::int64_t index) {
  const auto start = [&](std::int64_t i) { return i * (total / parts) + std::min(i, total % parts); };
  return {start(index), start(index + 1)};
}

}  // namespace windlass
