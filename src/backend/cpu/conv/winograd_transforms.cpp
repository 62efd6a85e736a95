#include "backend/cpu/conv/winograd_transforms.hpp"

#include <algorithm>
#include <array>

#include "backend/cpu/conv/winograd_matrices.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/conv/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/conv/constant_matrix-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

/// One tile's place in the images.
struct Tile {
  std::int64_t corner;  // the offset of its first pixel, which may be outside
  unsigned rows;        // a bit for each row and column that is inside
  unsigned columns;
  std::int64_t index;  // in the buffer

  static HWY_INLINE bool has(unsigned bits, int i) { return ((bits >> static_cast<unsigned>(i)) & 1U) != 0; }
};

/// Calls `body(tile, inside)` for tiles of kSize pixels, kStep apart. `inside` says at compile time that no pixel of
/// the tile needs a check.
template <int kStep, int kSize, typename Body>
HWY_INLINE void for_each_tile(const Tiling& tiling, Range tiles, const Body& body) {
  constexpr unsigned kAll = (1U << static_cast<unsigned>(kSize)) - 1;
  const auto inside = [](int first, int extent) WINDLASS_LAMBDA {
    const auto ones = [](int count)
                          WINDLASS_LAMBDA { return (1U << static_cast<unsigned>(std::clamp(count, 0, kSize))) - 1; };
    return ones(extent - first) & ~ones(-first);
  };
  const Image image = tiling.image;
  for (std::int64_t next = tiles.begin; next < tiles.end;) {
    const std::int64_t line = next / tiling.tiles.x;
    const int top = static_cast<int>(line % tiling.tiles.y) * kStep - tiling.pad.y;
    const std::int64_t line_start = line / tiling.tiles.y * image.size() + top * image.row();
    const unsigned rows = inside(top, image.height);
    for (auto across = static_cast<int>(next % tiling.tiles.x); across < tiling.tiles.x && next < tiles.end;
         ++across, ++next) {
      const int left = across * kStep - tiling.pad.x;
      const Tile tile{line_start + std::int64_t{left} * image.channels, rows, inside(left, image.width),
                      next - tiles.begin};
      if ((tile.rows & tile.columns) == kAll) {
        body(tile, std::true_type());
      } else {
        body(tile, std::false_type());
      }
    }
  }
}

/// M x M^T for each tile x, with zeros outside the image.
template <const auto& kMatrix, int kStep, bool kPacked>
void spread_tiles(const Tiling& tiling, const float* images, Range tiles, TileBuffer to) {
  constexpr int kSize = kMatrix[0].size();
  const Floats d;
  const std::int64_t channels = tiling.image.channels;
  const std::int64_t row = tiling.image.row();
  for_each_tile<kStep, kSize>(tiling, tiles, [&](const Tile& tile, auto inside) WINDLASS_LAMBDA {
    for (std::int64_t packed = 0; packed < channels; packed += kLanes) {
      const std::int64_t channel = std::min(packed, channels - kLanes);
      float* out = to.data + tile.index * to.tile_step + (kPacked ? packed : channel);
      sandwich<kMatrix, false>(
          [&](int y, int x) WINDLASS_LAMBDA {
            if (!inside && !(Tile::has(tile.rows, y) && Tile::has(tile.columns, x))) return hn::Zero(d);
            return hn::LoadU(d, images + (tile.corner + channel + x * channels) + y * row);
          },
          [&](int, int, Vector value) WINDLASS_LAMBDA {
            hn::StoreU(value, d, out);
            out += to.position_step;
          });
    }
  });
}

template <const auto& kMatrix, typename Finish>
HWY_INLINE void gather_tiles(const Tiling& tiling, TileBuffer from, Range tiles, float* images, const Finish& finish) {
  constexpr int kN = kMatrix.size();
  constexpr int kSize = kMatrix[0].size();
  const Floats d;
  const std::int64_t channels = tiling.image.channels;
  const std::int64_t row = tiling.image.row();
  for_each_tile<kSize, kSize>(tiling, tiles, [&](const Tile& tile, auto inside) WINDLASS_LAMBDA {
    for (std::int64_t packed = 0; packed < channels; packed += kLanes) {
      const std::int64_t channel = std::min(packed, channels - kLanes);
      const float* in = from.data + tile.index * from.tile_step + packed;
      sandwich<kMatrix, true>(
          [&](int y, int x)
              WINDLASS_LAMBDA { return hn::Load(d, in + x * from.position_step + y * (kN * from.position_step)); },
          [&](int y, int x, Vector value) WINDLASS_LAMBDA {
            if (!inside && !(Tile::has(tile.rows, y) && Tile::has(tile.columns, x))) return;
            const std::int64_t at = tile.corner + channel + y * row + x * channels;
            hn::StoreU(finish(value, at, channel, packed - channel), d, images + at);
          });
    }
  });
}

template <int kTile, int kTaps>
struct Transforms {
  static constexpr int kN = kTile + kTaps - 1;
  static constexpr auto kInput = winograd::input_matrix<kN>();
  static constexpr auto kOutput = winograd::evaluation<kN, kTile>();
  static constexpr auto kFilter = winograd::filter_matrix<kN, kTaps>();

  static void target(const Tiling& tiling, TileBuffer from, Range tiles, const Epilogue& epilogue, float* images) {
    const Floats d;
    const auto [bias, addend, rectify] = epilogue;
    if (addend != nullptr) {
      gather_tiles<kOutput>(
          tiling, from, tiles, images, [&](Vector value, auto at, auto, auto overlap) WINDLASS_LAMBDA {
            const Vector sum = hn::Add(value, hn::LoadU(d, addend + at));
            // Lanes that the vector before has written must not get the addend twice.
            return overlap == 0 ? sum : hn::IfThenElse(hn::FirstN(d, overlap), hn::LoadU(d, images + at), sum);
          });
    } else if (bias != nullptr || rectify) {
      gather_tiles<kOutput>(tiling, from, tiles, images, [&](Vector value, auto, auto channel, auto) WINDLASS_LAMBDA {
        if (bias != nullptr) value = hn::Add(value, hn::LoadU(d, bias + channel));
        return rectify ? relu(value) : value;
      });
    } else {
      gather_tiles<kOutput>(tiling, from, tiles, images, [](Vector value, auto...) WINDLASS_LAMBDA { return value; });
    }
  }

  static void filters(const float* taps, std::int64_t count, TileBuffer to) {
    const Floats d;
    for (std::int64_t i = 0; i < count; i += kLanes) {
      sandwich<kFilter, false>(
          [&](int y, int x) WINDLASS_LAMBDA { return hn::Load(d, taps + (y * kTaps + x) * count + i); },
          [&](int y, int x, Vector value) WINDLASS_LAMBDA { hn::Store(value, d, to.position(y * kN + x) + i); });
    }
  }

  static void filters_adjoint(TileBuffer from, std::int64_t count, float* taps) {
    const Floats d;
    for (std::int64_t i = 0; i < count; i += kLanes) {
      sandwich<kFilter, true>([&](int y, int x) WINDLASS_LAMBDA { return hn::Load(d, from.position(y * kN + x) + i); },
                              [&](int y, int x, Vector value)
                                  WINDLASS_LAMBDA { hn::Store(value, d, taps + (y * kTaps + x) * count + i); });
    }
  }

  static WinogradTransforms table() {
    return {spread_tiles<kInput, kTile, false>, target, spread_tiles<kOutput, kTile, true>, filters, filters_adjoint};
  }
};

WinogradTransforms build(int tile, int kernel) {
  if (kernel == 7) return Transforms<2, 7>::table();
  if (tile == 2) return kernel == 3 ? Transforms<2, 3>::table() : Transforms<2, 5>::table();
  return kernel == 3 ? Transforms<4, 3>::table() : Transforms<4, 5>::table();
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);
WinogradTransforms winograd_transforms(int tile, int kernel) { return HWY_DYNAMIC_DISPATCH(build)(tile, kernel); }

}  // namespace windlass::cpu
#endif
