#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/cpu/conv/convolution.hpp"

namespace windlass::cpu {

/// Images cut into tiles, which are numbered row by row and sample by sample.
struct Tiling {
  Image image;
  Pair tiles;  // in one sample
  Pair pad;    // how far the first tile starts outside the image
};

/// Transformed tiles, as [position in the tile][tile][channel].
struct TileBuffer {
  float* data = nullptr;
  std::int64_t position_step = 0;
  std::int64_t tile_step = 0;

  float* position(std::int64_t index) const { return data + index * position_step; }
  TileBuffer from_tile(std::int64_t tile) const { return {data + tile * tile_step, position_step, tile_step}; }
};

struct Epilogue {
  const float* bias = nullptr;
  const float* addend = nullptr;  // like the images written, and may be them
  bool relu = false;
};

/// The transforms of one F(m x m, r x r), for one instruction set. A source buffer has each
/// channel at its own index. A target buffer has channels packed, as a Panel describes.
struct WinogradTransforms {
  /// B^T d B, of overlapping n x n tiles.
  void (*source)(const Tiling&, const float* images, Range tiles, TileBuffer to);
  /// A^T m A, into m x m tiles.
  void (*target)(const Tiling&, TileBuffer from, Range tiles, const Epilogue&, float* images);
  /// A y A^T: the adjoint of `target`.
  void (*target_adjoint)(const Tiling&, const float* images, Range tiles, TileBuffer to);
  /// G g G^T, from [tap][count] to `count` floats at each position.
  void (*filters)(const float* taps, std::int64_t count, TileBuffer to);
  /// G^T u G: the adjoint of `filters`.
  void (*filters_adjoint)(TileBuffer from, std::int64_t count, float* taps);
};

/// Odd square kernels from 3 up, with at most 8 points: more would cost too much precision.
constexpr bool has_winograd(int tile, Pair kernel) {
  return (tile == 2 || tile == 4 || tile == 5) && kernel.y == kernel.x && kernel.x % 2 == 1 && kernel.x >= 3 &&
         tile + kernel.x - 1 <= 8;
}

inline int winograd_lanes(const Convolution& conv) { return lanes_for(std::min(conv.in.channels, conv.out.channels)); }

WinogradTransforms winograd_transforms(int tile, int kernel, int lanes);

}  // namespace windlass::cpu
