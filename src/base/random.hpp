#pragma once

#include <cstdint>
#include <string_view>

#include "base/portable.hpp"

namespace windlass {

/// A counter-based generator: every value is a function of the key and a counter, so no draw depends on which rank,
/// thread or device makes it, or in what order. Stored runs depend on these functions: never change them.
struct RandomKey {
  std::uint64_t bits = 0;

  /// An independent key for a numbered purpose, such as an epoch or a position in the sample stream.
  WINDLASS_PORTABLE constexpr RandomKey fork(std::uint64_t counter) const { return {draw(counter)}; }

  /// An independent key for a named purpose, such as a layer.
  constexpr RandomKey fork(std::string_view name) const {
    RandomKey key = fork(name.size());
    for (const char letter : name) key = key.fork(static_cast<unsigned char>(letter));
    return key;
  }

  WINDLASS_PORTABLE constexpr std::uint64_t draw(std::uint64_t counter) const {
    return scramble(scramble(bits + kGolden) + counter * kGolden);
  }

  /// Uniform in [0, bound). The bias is below bound / 2^64.
  WINDLASS_PORTABLE constexpr std::uint64_t below(std::uint64_t bound, std::uint64_t counter) const {
    return draw(counter) % bound;
  }

  /// Uniform in [0, 1), in 32-bit arithmetic so that loops over `counter` vectorise. Use it on a forked key.
  WINDLASS_PORTABLE constexpr float unit(std::uint32_t counter) const {
    const auto mixed =
        scramble(scramble(counter ^ static_cast<std::uint32_t>(bits)) ^ static_cast<std::uint32_t>(bits >> 32U));
    return static_cast<float>(static_cast<std::int32_t>(mixed >> 8U)) * 0x1p-24F;
  }

 private:
  static constexpr std::uint64_t kGolden = 0x9e3779b97f4a7c15U;

  // The finalisers of SplitMix64 and MurmurHash3.
  WINDLASS_PORTABLE static constexpr std::uint64_t scramble(std::uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31U);
  }
  WINDLASS_PORTABLE static constexpr std::uint32_t scramble(std::uint32_t x) {
    x = (x ^ (x >> 16U)) * 0x85ebca6bU;
    x = (x ^ (x >> 13U)) * 0xc2b2ae35U;
    return x ^ (x >> 16U);
  }
};

}  // namespace windlass
