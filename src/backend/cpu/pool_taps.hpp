#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/geometry.hpp"

namespace windlass::cpu {

/// For each pixel of one sample that a pooling (or its gradient) writes, the pixels that it reads, in row-major order.
class PoolTaps {
 public:
  struct Tap {
    std::int32_t offset;  // of the pixel read, in floats
    std::int32_t place;   // of the input pixel in the window
    float weight;         // in an average
  };

  PoolTaps(const PoolGeometry& geometry, bool forward);

  std::span<const Tap> of(std::int64_t pixel) const {
    return {taps_.data() + starts_[pixel], taps_.data() + starts_[pixel + 1]};
  }

 private:
  std::vector<Tap> taps_;
  std::vector<std::int64_t> starts_;
};

}  // namespace windlass::cpu
