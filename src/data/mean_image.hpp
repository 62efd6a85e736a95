#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/shape.hpp"

namespace windlass {

/// The mean of some samples of one shape.
class MeanImage {
 public:
  /// `values` are u8 or f32.
  void add(const Shape& shape, ElementType type, std::span<const std::byte> values) {
    shape_ = shape;
    sums_.resize(element_count(shape));
    const auto add_all = [&](const auto* from) {
      for (double& sum : sums_) sum += *from++;
    };
    if (type == ElementType::u8) {
      add_all(reinterpret_cast<const std::uint8_t*>(values.data()));
    } else {
      add_all(reinterpret_cast<const float*>(values.data()));
    }
    ++count_;
  }

  const Shape& shape() const { return shape_; }

  std::vector<float> values() const {
    std::vector<float> means;
    means.reserve(sums_.size());
    for (const double sum : sums_) means.push_back(static_cast<float>(sum / static_cast<double>(count_)));
    return means;
  }

 private:
  Shape shape_;
  std::vector<double> sums_;
  std::int64_t count_ = 0;
};

}  // namespace windlass
