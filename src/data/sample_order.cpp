#include "data/sample_order.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/fail.hpp"
#include "base/range.hpp"

namespace windlass {
namespace {

/// Follows one element through the swaps of a Fisher-Yates shuffle.
std::int64_t permuted_by_swaps(RandomKey key, std::int64_t size, std::int64_t index) {
  auto place = key.below(index + 1, index);
  for (std::uint64_t later = index + 1; std::cmp_less(later, size); ++later) {
    if (key.below(later + 1, later) == place) place = later;
  }
  return static_cast<std::int64_t>(place);
}

/// A Feistel network on the next power of two, applied again until the result is in range.
std::int64_t permuted_by_network(RandomKey key, std::int64_t size, std::int64_t index) {
  constexpr unsigned kRounds = 8;
  const auto bits = static_cast<unsigned>(std::bit_width(static_cast<std::uint64_t>(size - 1)));
  const auto mask = [](unsigned width) { return (std::uint64_t{1} << width) - 1; };
  auto value = static_cast<std::uint64_t>(index);
  do {
    for (unsigned round = 0; round < kRounds; ++round) {
      const auto low_bits = (bits + round % 2) / 2;
      const auto high_bits = bits - low_bits;
      const auto low = value & mask(low_bits);
      value = (low << high_bits) | (((value >> low_bits) ^ key.draw(low * kRounds + round)) & mask(high_bits));
    }
  } while (std::cmp_greater_equal(value, size));
  return static_cast<std::int64_t>(value);
}

/// Where a random permutation of [0, size) sends `index`.
std::int64_t permuted(RandomKey key, std::int64_t size, std::int64_t index) {
  constexpr std::int64_t kFew = 32;  // a network on fewer bits favours some permutations
  return size <= kFew ? permuted_by_swaps(key, size, index) : permuted_by_network(key, size, index);
}

/// The index of the even_part of [0, total) that holds `item`.
std::int64_t part_holding(std::int64_t total, std::int64_t parts, std::int64_t item) {
  const auto smaller = total / parts;
  const auto larger_parts = total % parts;
  return item < larger_parts * (smaller + 1) ? item / (smaller + 1) : (item - larger_parts) / smaller;
}

}  // namespace

SampleOrder::SampleOrder(Sharding sharding, std::int64_t samples, Blocking blocking, std::uint64_t seed)
    : sharding_(sharding),
      samples_(samples),
      block_rows_(blocking.block_rows),
      windows_(ceil_div(ceil_div(samples, blocking.block_rows), blocking.window_blocks)),
      key_(RandomKey{seed}.fork("sample order")) {
  expect(samples > 0, "an order needs samples");
}

std::int64_t SampleOrder::operator()(std::int64_t position) const {
  const auto place = position % samples_;
  if (sharding_ == Sharding::round_robin || sharding_ == Sharding::contiguous) return place;
  const auto epoch = key_.fork(position / samples_);
  return windows_ == 1 ? permuted(epoch, samples_, place) : shuffled_by_blocks(epoch, place);
}

// The whole blocks, rotated by a random amount, are cut into stripes of `windows_` neighbours. Each stripe deals one
// block to each window, at random. So every window draws evenly on the whole data set, however that is sorted.
// Rows beyond the last whole block join the last window.
std::int64_t SampleOrder::shuffled_by_blocks(RandomKey epoch, std::int64_t place) const {
  const auto blocks = samples_ / block_rows_;
  const auto window = place / block_rows_ < blocks ? part_holding(blocks, windows_, place / block_rows_) : windows_ - 1;
  const auto part = even_part(blocks, windows_, window);
  const Range places{part.begin * block_rows_, window == windows_ - 1 ? samples_ : part.end * block_rows_};

  const auto drawn = permuted(epoch.fork(0).fork(window), places.size(), place - places.begin);
  const auto stripe = drawn / block_rows_;
  const auto row = drawn % block_rows_;
  if (stripe == part.size()) return blocks * block_rows_ + row;

  const auto stripe_size = std::min(windows_, blocks - stripe * windows_);
  const auto block = stripe * windows_ + permuted(epoch.fork(1).fork(stripe), stripe_size, window);
  const auto rotation = static_cast<std::int64_t>(epoch.below(blocks, 2));
  return (block + rotation) % blocks * block_rows_ + row;
}

}  // namespace windlass
