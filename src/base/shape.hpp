#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace windlass {

using Shape = std::vector<std::int64_t>;

enum class ElementType : std::uint8_t { f32, u8, i32, i64 };

/// No tensor or sample has more elements than this.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;

/// The product of the extents, 1 for none. Refuses a negative extent or more than kMaxElements.
std::int64_t element_count(std::span<const std::int64_t> shape);

std::size_t size_of(ElementType type);

/// "64x1x28x28", or "scalar".
std::string to_string(const Shape& shape);
std::string to_string(ElementType type);

/// One named array that every sample of a data set has, such as its image or its label.
struct Field {
  std::string name;
  Shape shape;  // of one sample, row-major; empty for a single number
  ElementType type = ElementType::f32;

  std::size_t sample_bytes() const { return static_cast<std::size_t>(element_count(shape)) * size_of(type); }
  bool operator==(const Field&) const = default;
};

}  // namespace windlass
