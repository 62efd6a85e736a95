#pragma once

// Winograd convolution. A block of source tiles is transformed, multiplied position by position with the transformed
// filters, and transformed back into the target while it is in cache.
//
// The input gradient is the same with dy as the source and mirrored filters. The weight gradient is the adjoint of
// either in the filters, so it can share the input gradient's transformed dy.

#include <array>
#include <vector>

#include "backend/cpu/conv/convolution.hpp"
#include "backend/cpu/conv/filters.hpp"
#include "backend/cpu/conv/winograd_transforms.hpp"

namespace windlass::cpu {

/// An odd number of cache lines, so that rows this far apart do not fight over one set of the cache.
inline std::int64_t staggered(std::int64_t floats) {
  constexpr std::int64_t kLineFloats = 16;
  return (ceil_div(floats, kLineFloats) | 1) * kLineFloats;
}

/// The steps of one pass, which a schedule puts in order.
class WinogradPass {
 public:
  struct Block {
    Range tiles;
    TileBuffer sources;
    TileBuffer targets;
  };

  WinogradPass(const Convolution& convolution, int tile);

  std::int64_t tiles_per_sample() const { return std::int64_t{target_.tiles.y} * target_.tiles.x; }
  std::int64_t columns() const { return round_up(target_.image.channels, multiply.lanes); }

  /// Makes room for `copies` blocks of `tiles` tiles. With `overwrites`, each position's product goes over the sources
  /// of the position before: that suits one thread that needs them only once.
  void reserve_blocks(std::int64_t tiles, int copies, bool overwrites, const Team& team);

  /// Transforms the tiles of the source, and for a weight gradient those of the other image too.
  Block open_block(const Frame& frame, Range tiles) const;

  /// Transforms the targets back, if the pass has any.
  void close_block(const Frame& frame, const Block& block) const;

  /// The filters' gradient at one position, for some source channels.
  Product correlation(const Block& block, std::int64_t p, const Panel& panel, Range some, float* sums) const;

  /// Some source channels' share of the targets at one position. It overwrites what `correlation` reads.
  Product convolution(const Block& block, std::int64_t p, const Panel& panel, Range some, const float* values) const;

  // For at most FilterView::kSourcesAtOnce source channels.
  void transform_filters(const Frame& frame, const Panel& panel, Range some, TileBuffer to, int slot) const;
  void store_gradient(const Frame& frame, const Panel& panel, Range some, TileBuffer from, int slot) const;

  Kernel describe(std::int64_t samples_at_once) const;

  Convolution conv;
  bool convolves;   // writes the target
  bool correlates;  // writes the weight gradient
  std::int64_t positions;
  FilterView filters;
  Multiplier multiply = multiplier(winograd_lanes(conv));
  std::vector<Panel> panels;
  ScratchLayout scratch;

 private:
  bool backward() const { return conv.dx != kAbsent; }

  int tile_;
  WinogradTransforms transforms_;
  Tiling source_;
  Tiling target_;
  std::int64_t sources_from_ = 0;
  std::int64_t source_step_ = 0;
  std::int64_t target_step_ = 0;
  std::int64_t position_step_ = 0;
  ScratchLayout::Part<float> tiles_;
  ScratchLayout::Part<float> taps_;
  std::vector<std::int32_t> source_rows_;
  std::vector<std::int32_t> target_rows_;
  std::vector<std::int32_t> channel_rows_;
  std::array<std::vector<std::int32_t>, 4> filter_rows_;  // by a panel's vectors
};

}  // namespace windlass::cpu
