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

/// One vector of one tile's channels. `kInside` says that none of its pixels needs a check.
template <bool kInside>
struct Piece {
  std::int64_t corner;  // the offset of its first pixel, which may be outside the image
  std::int64_t row;
  std::int64_t pitch;
  unsigned rows;  // a bit for each row and column that is inside
  unsigned columns;
  std::int64_t tile;  // in the buffer
  std::int64_t channel;
  std::int64_t packed;  // further on than `channel` for a last vector that overlaps the one before

  HWY_INLINE bool has(unsigned y, unsigned x) const { return kInside || ((rows >> y) & (columns >> x) & 1U) != 0; }
  HWY_INLINE std::int64_t at(int y, int x) const { return corner + x * pitch + y * row; }
};

/// Calls `body(piece)` for all the channels of tiles of kSize pixels, kStep apart.
template <int kStep, int kSize, typename Body>
HWY_INLINE void for_each_piece_of(const Tiling& tiling, Range tiles, const Body& body) {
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
      const unsigned columns = inside(left, image.width);
      const auto each_vector = [&](auto is_inside) WINDLASS_LAMBDA {
        for (std::int64_t packed = 0; packed < image.channels; packed += kLanes) {
          const std::int64_t channel = std::min<std::int64_t>(packed, image.channels - kLanes);
          body(Piece<is_inside>{line_start + std::int64_t{left} * image.pitch + channel, image.row(), image.pitch, rows,
                                columns, next - tiles.begin, channel, packed});
        }
      };
      (rows & columns) == kAll ? each_vector(std::true_type()) : each_vector(std::false_type());
    }
  }
}

/// M x M^T for each tile x, with zeros outside the image.
template <const auto& kMatrix, int kStep, bool kPacked>
void spread_tiles(const Tiling& tiling, const float* images, Range tiles, TileBuffer to) {
  const Floats d;
  for_each_piece_of<kStep, kMatrix[0].size()>(tiling, tiles, [&](const auto& piece) WINDLASS_LAMBDA {
    float* out = to.data + piece.tile * to.tile_step + (kPacked ? piece.packed : piece.channel);
    sandwich<kMatrix, false>(
        [&](int y, int x)
            WINDLASS_LAMBDA { return piece.has(y, x) ? hn::LoadU(d, images + piece.at(y, x)) : hn::Zero(d); },
        [&](int, int, Vector value) WINDLASS_LAMBDA {
          hn::StoreU(value, d, out);
          out += to.position_step;
        });
  });
}

template <const auto& kMatrix, typename Finish>
HWY_INLINE void gather_tiles(const Tiling& tiling, TileBuffer from, Range tiles, float* images, const Finish& finish) {
  constexpr int kN = kMatrix.size();
  constexpr int kSize = kMatrix[0].size();
  const Floats d;
  for_each_piece_of<kSize, kSize>(tiling, tiles, [&](const auto& piece) WINDLASS_LAMBDA {
    const float* in = from.data + piece.tile * from.tile_step + piece.packed;
    sandwich<kMatrix, true>(
        [&](int y, int x)
            WINDLASS_LAMBDA { return hn::Load(d, in + x * from.position_step + y * (kN * from.position_step)); },
        [&](int y, int x, Vector value) WINDLASS_LAMBDA {
          if (!piece.has(y, x)) return;
          const std::int64_t at = piece.at(y, x);
          hn::StoreU(finish(value, at, piece.channel, piece.packed - piece.channel), d, images + at);
        });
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
  if (tile == 5) return Transforms<5, 3>::table();
  if (tile == 2) return kernel == 3 ? Transforms<2, 3>::table() : Transforms<2, 5>::table();
  return kernel == 3 ? Transforms<4, 3>::table() : Transforms<4, 5>::table();
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);
WinogradTransforms winograd_transforms(int tile, int kernel, int lanes) {
  return WINDLASS_DISPATCH_FOR(lanes, build)(tile, kernel);
}

}  // namespace windlass::cpu
#endif
