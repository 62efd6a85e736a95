#pragma once

#include <cstdint>
#include <cstring>

#include "base/portable.hpp"

namespace windlass::cuda {

/// Rounds to the nearest bfloat16, and a tie to the even one.
WINDLASS_PORTABLE inline std::uint16_t to_bf16(float value) {
  std::uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fffU;  // rounding could turn a NaN into a number
  return static_cast<std::uint16_t>((bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U);
}

WINDLASS_PORTABLE inline float from_bf16(std::uint16_t half) {
  const std::uint32_t bits = static_cast<std::uint32_t>(half) << 16U;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/// Real numbers on the device, stored as fp32 or bf16. All threads take the same branch, so one kernel serves both.
struct Array {
  void* data = nullptr;
  bool half = false;

  WINDLASS_PORTABLE explicit operator bool() const { return data != nullptr; }

  WINDLASS_PORTABLE float operator[](std::int64_t i) const {
    return half ? from_bf16(static_cast<const std::uint16_t*>(data)[i]) : static_cast<const float*>(data)[i];
  }

  WINDLASS_PORTABLE void set(std::int64_t i, float value) const {
    if (half) {
      static_cast<std::uint16_t*>(data)[i] = to_bf16(value);
    } else {
      static_cast<float*>(data)[i] = value;
    }
  }

  /// The array that starts at element `i`.
  Array from(std::int64_t i) const { return {static_cast<char*>(data) + i * (half ? 2 : 4), half}; }
};

}  // namespace windlass::cuda
