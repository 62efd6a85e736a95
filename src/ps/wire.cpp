#include "ps/wire.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace windlass {
namespace {

/// To the nearest, and ties to even.
std::uint16_t rounded(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  return static_cast<std::uint16_t>((is_nan ? 0x7fc00000U : bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U);
}

float widened(std::uint16_t half) { return std::bit_cast<float>(std::uint32_t{half} << 16U); }

void store(std::span<float> payload, std::size_t index, std::uint16_t half) {
  std::memcpy(&std::as_writable_bytes(payload)[index * sizeof half], &half, sizeof half);
}

std::uint16_t load(std::span<const float> payload, std::size_t index) {
  std::uint16_t half = 0;
  std::memcpy(&half, &std::as_bytes(payload)[index * sizeof half], sizeof half);
  return half;
}

}  // namespace

void pack_sum(GradientSources sources, std::int64_t count, std::span<float> payload) {
  constexpr std::int64_t kTile = 1024;
  for (std::int64_t first = 0; first < count; first += kTile) {
    const std::int64_t length = std::min(kTile, count - first);
    std::array<float, kTile> sum{};
    for (const float* source : sources) {
      for (std::int64_t i = 0; i < length; ++i) sum[i] += source[first + i];
    }
    for (std::int64_t i = 0; i < length; ++i) store(payload, first + i, rounded(sum[i]));
  }
}

void add_unpacked(std::span<const float> payload, std::span<float> values) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += widened(load(payload, i));
}

void pack_change(std::span<const float> exact, std::span<float> published, std::span<float> payload) {
  for (std::size_t i = 0; i < exact.size(); ++i) store(payload, i, rounded(exact[i] - published[i]));
  add_unpacked(payload, published);
}

}  // namespace windlass
