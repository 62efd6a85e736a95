#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/conv/convolution.hpp"
#include "backend/cpu/product.hpp"

namespace windlass::cpu {

/// A convolution's weights as the matrix [tap][source channel][target channel] that a pass multiplies by.
struct FilterView {
  /// From x to y.
  static FilterView forward(const Convolution& conv);

  /// From dy to those pixels of dx that the taps `first`, `first + stride`... reach: those taps, mirrored.
  static FilterView backward(const Convolution& conv, Pair first);

  std::int64_t rows() const { return std::ssize(taps) * sources; }

  /// Writes the panel's columns, for the source channels `some`, as [tap][some.size()][panel.width].
  void pack(const float* weights, const Panel& panel, Range some, float* packed) const;
  void unpack(const float* packed, const Panel& panel, Range some, float* weights) const;

  Pair kernel;
  int sources = 0;
  std::int64_t source_stride = 0;
  std::int64_t target_stride = 0;
  std::vector<int> taps;  // each one's place in a stored filter
};

}  // namespace windlass::cpu
