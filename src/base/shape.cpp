#include "base/shape.hpp"

#include <fmt/ranges.h>

#include <array>

#include "base/fail.hpp"

namespace windlass {

std::int64_t element_count(std::span<const std::int64_t> shape) {
  std::int64_t count = 1;
  for (const auto extent : shape) {
    if (extent < 0) refuse("the shape {} has a negative extent", fmt::join(shape, "x"));
    if (extent > 0 && count > kMaxElements / extent) {
      refuse("the shape {} is past the limit of 2^40 elements", fmt::join(shape, "x"));
    }
    count *= extent;
  }
  return count;
}

std::size_t size_of(ElementType type) {
  constexpr std::array<std::size_t, 4> kSizes{4, 1, 4, 8};
  return kSizes.at(static_cast<std::size_t>(type));
}

std::string to_string(const Shape& shape) { return shape.empty() ? "scalar" : fmt::to_string(fmt::join(shape, "x")); }

std::string to_string(ElementType type) {
  constexpr std::array kNames{"float32", "uint8", "int32", "int64"};
  return kNames.at(static_cast<std::size_t>(type));
}

}  // namespace windlass
