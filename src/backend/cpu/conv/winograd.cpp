// Winograd convolution. A block of source tiles is transformed, multiplied position by position with the transformed
// filters, and transformed back into the target while it is in cache.
//
// The input gradient is the same with dy as the source and mirrored filters. The weight gradient is the adjoint of
// either in the filters, so it can share the input gradient's transformed dy.

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "backend/cpu/conv/convolution.hpp"
#include "backend/cpu/conv/filters.hpp"
#include "backend/cpu/conv/winograd_transforms.hpp"

namespace windlass::cpu {
namespace {

constexpr std::int64_t kLineFloats = 16;

/// An odd number of cache lines, so that rows this far apart do not fight over one set of the cache.
std::int64_t staggered(std::int64_t floats) { return (ceil_div(floats, kLineFloats) | 1) * kLineFloats; }

class Winograd {
 public:
  Winograd(const Convolution& conv, int tile, const Team& team)
      : conv_(conv),
        backward_(conv.dx != kAbsent),
        convolves_(conv.w != kAbsent),
        correlates_(conv.dw != kAbsent),
        transforms_(winograd_transforms(tile, conv.kernel.x)),
        positions_((tile + conv.kernel.x - 1) * (tile + conv.kernel.x - 1)),
        filters_(conv, backward_) {
    const Image& target = backward_ ? conv.in : conv.out;
    target_ = {target, {ceil_div(target.height, tile), ceil_div(target.width, tile)}};
    source_ = {conv.in, target_.tiles, conv.pad};
    if (backward_)
      source_ = {conv.out, target_.tiles, {conv.kernel.y - 1 - conv.pad.y, conv.kernel.x - 1 - conv.pad.x}};
    panels_ = multiply_.panels(target.channels);
    const std::int64_t columns = round_up(target.channels, multiply_.lanes);
    filter_step_ = staggered(filters_.sources() * columns);
    piecemeal_ = transforms_piecemeal(positions_ * filter_step_, conv.batch * tiles_per_sample(), filters_.sources());
    streams_ = !piecemeal_ && streams_samples(conv, positions_ * filter_step_, team);
    copies_ = streams_ ? team.size() : 1;
    reserve_memory(team, columns);
  }

  Kernel describe(int tile) const {
    return {.name = fmt::format("Winograd F({0}x{0}, {1}x{1})", tile, conv_.kernel.x),
            .scratch_bytes = scratch_.bytes(),
            .streamed = conv_.streamed(),
            .whole = conv_.whole(),
            .samples_at_once = streams_ ? std::max<std::int64_t>(block_ / tiles_per_sample(), 1) : 0,
            .prefetches = true};
  }

  void begin(const Frame& frame) const {
    if (piecemeal_) return;
    if (correlates_) clear_copies(frame, filter_sums_, copies_);
    if (!convolves_) return;
    for_each_piece(frame, filter_values_, [&](const Panel& panel, Range some, TileBuffer to, int slot) {
      transform_filters(frame, panel, some, to, slot);
    });
  }

  void run(const Frame& frame) const {
    const std::int64_t tiles = frame.samples * tiles_per_sample();
    const std::int64_t size = std::min(block_, round_up<std::int64_t>(ceil_div(tiles, ceil_div(tiles, block_)), 6));
    for (std::int64_t first = 0; first < tiles; first += size) run_block(frame, {first, std::min(first + size, tiles)});
  }

  void end(const Frame& frame) const {
    if (piecemeal_ || !correlates_) return;
    add_copies(frame, filter_sums_, copies_, positions_ * filter_step_);
    for_each_piece(frame, filter_sums_, [&](const Panel& panel, Range some, TileBuffer from, int slot) {
      store_gradient(frame, panel, some, from, slot);
    });
  }

 private:
  static constexpr std::int64_t kSourcesInPiece = 192;

  std::int64_t tiles_per_sample() const { return std::int64_t{target_.tiles.y} * target_.tiles.x; }

  /// As many tiles as the second-level cache holds; but where the filters come from memory, enough to repay that.
  std::int64_t choose_block() const {
    const std::int64_t wanted = positions_ * filter_step_ <= kFilterFloatsInCache ? 48 : kMostTilesAtOnce;
    return std::min(wanted, round_up<std::int64_t>(conv_.batch * tiles_per_sample(), 6));
  }

  void reserve_memory(const Team& team, std::int64_t columns) {
    block_ = choose_block();
    const auto row_step = [](std::int64_t floats) { return floats % 128 == 0 ? staggered(floats) : floats; };
    source_step_ = row_step(round_up(filters_.sources(), multiply_.lanes));
    target_step_ = row_step(columns);
    position_step_ = staggered(block_ * std::max(source_step_, target_step_));
    // One thread that needs the sources only once can write each position's product over the position before.
    sources_from_ = !correlates_ && !piecemeal_ && (streams_ || team.size() == 1) ? 1 : positions_;
    tiles_ = scratch_.reserve((sources_from_ + positions_) * position_step_, copies_);
    taps_ = scratch_.reserve(conv_.taps() * FilterView::kSourcesAtOnce * panels_[0].width, team.size());
    if (piecemeal_) filter_step_ = staggered(kSourcesInPiece * panels_[0].width);
    if (convolves_ || piecemeal_)
      filter_values_ = scratch_.reserve(positions_ * filter_step_, piecemeal_ ? team.size() : 1);
    if (correlates_ && !piecemeal_) filter_sums_ = scratch_.reserve(positions_ * filter_step_, copies_);
    source_rows_ = even_rows(block_, source_step_);
    target_rows_ = even_rows(block_, target_step_);
    channel_rows_ = even_rows(filters_.sources(), 1);
    for (const Panel& panel : panels_) filter_rows_.at(panel.vectors - 1) = even_rows(filters_.sources(), panel.width);
  }

  /// Transformed filters lie as [position][panel][source channel][panel.width].
  float* filters_of(float* all, const Panel& panel) const {
    return all + std::int64_t{panel.first} * filters_.sources();
  }

  template <typename Work>
  void for_each_piece(const Frame& frame, const ScratchLayout::Part<float>& filters, const Work& work) const {
    frame.team.split(filters_.piece_count(panels_), 2, [&](Range own, int slot) {
      for (std::int64_t i = own.begin; i < own.end; ++i) {
        const auto [panel, some] = filters_.piece(panels_, i);
        work(panel, some, TileBuffer{filters_of(filters.in(frame), panel) + some.begin * panel.width, filter_step_},
             slot);
      }
    });
  }

  void transform_filters(const Frame& frame, const Panel& panel, Range some, TileBuffer to, int slot) const {
    filters_.pack(frame.at(conv_.w), panel, some, taps_.in(frame, slot), some.size() * panel.width);
    transforms_.filters(taps_.in(frame, slot), some.size() * panel.width, to);
  }

  void store_gradient(const Frame& frame, const Panel& panel, Range some, TileBuffer from, int slot) const {
    transforms_.filters_adjoint(from, some.size() * panel.width, taps_.in(frame, slot));
    filters_.unpack(taps_.in(frame, slot), some.size() * panel.width, panel, some, frame.at(conv_.dw));
  }

  struct Block {
    int tiles;
    TileBuffer sources;
    TileBuffer targets;
  };

  void run_block(const Frame& frame, Range tiles) const {
    const TileBuffer targets{tiles_.in(frame, frame.team.first()), position_step_, target_step_};
    const TileBuffer sources{targets.position(sources_from_), position_step_, source_step_};
    const auto shifted = [&](Range own) { return Range{tiles.begin + own.begin, tiles.begin + own.end}; };
    frame.team.split(tiles.size(), 1, [&](Range own, int) {
      transforms_.source(source_, frame.at(backward_ ? conv_.dy : conv_.x), shifted(own), sources.from_tile(own.begin));
      if (!correlates_) return;
      transforms_.target_adjoint(target_, frame.at(backward_ ? conv_.x : conv_.dy), shifted(own),
                                 targets.from_tile(own.begin));
    });
    const Block block{static_cast<int>(tiles.size()), sources, targets};
    frame.team.split(piecemeal_ ? std::ssize(panels_) : positions_, 1, [&](Range own, int slot) {
      for (std::int64_t i = own.begin; i < own.end; ++i) {
        piecemeal_ ? multiply_panel(frame, block, panels_[i], slot) : multiply_position(frame, block, i);
      }
    });
    if (!convolves_) return;
    const Epilogue epilogue{frame.at(conv_.bias), frame.at(conv_.addend), conv_.relu};
    frame.team.split(tiles.size(), 1, [&](Range own, int) {
      transforms_.target(target_, targets.from_tile(own.begin), shifted(own), epilogue,
                         frame.at(backward_ ? conv_.dx : conv_.y));
    });
  }

  /// The filters' gradient at one position, for some source channels.
  Product correlation(const Block& block, std::int64_t p, const Panel& panel, Range some, float* sums) const {
    const int last = multiply_.packed_last(panel);
    return {.rows = static_cast<int>(some.size()),
            .depth = block.tiles,
            .a = block.sources.position(p) + some.begin,
            .a_rows = channel_rows_.data(),
            .a_step = source_step_,
            .b = block.targets.position(p) + panel.first,
            .b_step = target_step_,
            .b_last = last,
            .c = sums,
            .c_rows = filter_rows_.at(panel.vectors - 1).data(),
            .c_last = last};
  }

  /// Some source channels' share of the targets at one position. It overwrites what `correlation` reads.
  Product convolution(const Block& block, std::int64_t p, const Panel& panel, Range some, const float* filters) const {
    const int last = multiply_.packed_last(panel);
    float* targets = block.targets.position(p) + panel.first;
    return {.rows = block.tiles,
            .depth = static_cast<int>(some.size()),
            .a = block.sources.position(p) + some.begin,
            .a_rows = source_rows_.data(),
            .b = filters,
            .b_step = panel.width,
            .b_last = last,
            .c = targets,
            .c_rows = target_rows_.data(),
            .c_last = last,
            .addend = some.begin == 0 ? nullptr : targets};
  }

  void multiply_position(const Frame& frame, const Block& block, std::int64_t p) const {
    const Range all{0, filters_.sources()};
    for (const Panel& panel : panels_) {
      if (correlates_) {
        Product product = correlation(block, p, panel, all,
                                      filters_of(filter_sums_.in(frame, frame.team.first()), panel) + p * filter_step_);
        product.addend = product.c;
        product.ahead = frame.ahead;
        multiply_(panel, product);
      }
      if (convolves_) {
        Product product =
            convolution(block, p, panel, all, filters_of(filter_values_.in(frame), panel) + p * filter_step_);
        product.ahead = frame.ahead;
        multiply_(panel, product);
      }
    }
  }

  void multiply_panel(const Frame& frame, const Block& block, const Panel& panel, int slot) const {
    const TileBuffer piece{filter_values_.in(frame, slot), filter_step_, panel.width};
    const auto in_steps = [](Range all, std::int64_t step, const auto& work) {
      for (std::int64_t first = all.begin; first < all.end; first += step) work(overlap({first, first + step}, all));
    };
    in_steps({0, correlates_ ? filters_.sources() : 0}, kSourcesInPiece, [&](Range some) {
      for (std::int64_t p = 0; p < positions_; ++p)
        multiply_(panel, correlation(block, p, panel, some, piece.position(p)));
      in_steps(some, FilterView::kSourcesAtOnce,
               [&](Range few) { store_gradient(frame, panel, few, piece.from_tile(few.begin - some.begin), slot); });
    });
    in_steps({0, convolves_ ? filters_.sources() : 0}, kSourcesInPiece, [&](Range some) {
      in_steps(some, FilterView::kSourcesAtOnce,
               [&](Range few) { transform_filters(frame, panel, few, piece.from_tile(few.begin - some.begin), slot); });
      for (std::int64_t p = 0; p < positions_; ++p)
        multiply_(panel, convolution(block, p, panel, some, piece.position(p)));
    });
  }

  Convolution conv_;
  bool backward_;
  bool convolves_;   // writes the target
  bool correlates_;  // writes the weight gradient
  Multiplier multiply_ = multiplier();
  WinogradTransforms transforms_;
  std::int64_t positions_;
  FilterView filters_;
  Tiling source_;
  Tiling target_;
  std::vector<Panel> panels_;
  bool piecemeal_ = false;
  bool streams_ = false;
  int copies_ = 1;

  std::int64_t block_ = 0;  // tiles at once
  std::int64_t sources_from_ = 0;
  std::int64_t source_step_ = 0;
  std::int64_t target_step_ = 0;
  std::int64_t position_step_ = 0;
  std::int64_t filter_step_ = 0;
  ScratchLayout scratch_;
  ScratchLayout::Part<float> tiles_;
  ScratchLayout::Part<float> taps_;
  ScratchLayout::Part<float> filter_values_;
  ScratchLayout::Part<float> filter_sums_;
  std::vector<std::int32_t> source_rows_;
  std::vector<std::int32_t> target_rows_;
  std::vector<std::int32_t> channel_rows_;
  std::array<std::vector<std::int32_t>, 4> filter_rows_;  // by a panel's vectors
};

}  // namespace

Kernel winograd_kernel(const Convolution& conv, int tile, const Team& team) {
  const auto driver = std::make_shared<const Winograd>(conv, tile, team);
  return driven_by(driver, driver->describe(tile));
}

}  // namespace windlass::cpu
