#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "backend/cpu/conv/convolution.hpp"
#include "backend/cpu/product.hpp"

namespace windlass::cpu {

/// A convolution's weights as the matrix [tap][source channel][target channel] that a pass multiplies by.
class FilterView {
 public:
  /// Consecutive taps that together are a small convolution's kernel.
  struct TapClass {
    Pair kernel;
    int first = 0;
  };

  /// From x to y, or from dy to dx. Backward, the taps are mirrored, and sorted into one class for each remainder of
  /// the stride, since a pixel of dx is reached only by the taps of one of those.
  FilterView(const Convolution& conv, bool backward);

  int sources() const { return sources_; }
  std::int64_t rows() const { return std::ssize(places_) * sources_; }
  const TapClass& tap_class(Pair remainder) const { return classes_[remainder.y * classes_across_ + remainder.x]; }

  /// Writes the panel's columns for the source channels `some`, as [tap][source][panel.width] with taps `tap_step`
  /// apart.
  void pack(const float* weights, const Panel& panel, Range some, float* packed, std::int64_t tap_step) const;
  void unpack(const float* packed, std::int64_t tap_step, const Panel& panel, Range some, float* weights) const;

  /// The most source channels for one call. In this order, calls read the weights as a few straight runs.
  static constexpr std::int64_t kSourcesAtOnce = 16;
  std::int64_t piece_count(const std::vector<Panel>& panels) const { return std::ssize(panels) * source_blocks(); }
  std::pair<const Panel&, Range> piece(const std::vector<Panel>& panels, std::int64_t index) const;

 private:
  std::int64_t source_blocks() const { return ceil_div<std::int64_t>(sources_, kSourcesAtOnce); }

  template <typename Stored, typename Packed, typename Move>
  void for_each_matrix(Stored* weights, const Panel& panel, Range some, Packed* packed, std::int64_t tap_step,
                       const Move& move) const;

  bool backward_;
  int sources_;
  std::int64_t filter_floats_;
  int classes_across_;
  std::vector<TapClass> classes_;
  std::vector<int> places_;  // of each stored tap in the packed order
};

}  // namespace windlass::cpu
