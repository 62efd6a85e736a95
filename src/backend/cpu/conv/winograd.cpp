// The two schedules of a Winograd pass: see `transforms_piecemeal`.

#include <algorithm>
#include <memory>

#include "backend/cpu/conv/winograd_pass.hpp"

namespace windlass::cpu {
namespace {

/// Between the positions of all the transformed filters.
std::int64_t filter_step_of(const WinogradPass& pass) { return staggered(pass.filters.sources() * pass.columns()); }

/// Transforms all the filters first, and takes the tiles block by block.
class WholeFilters : WinogradPass {
 public:
  WholeFilters(const WinogradPass& pass, const Team& team)
      : WinogradPass(pass),
        filter_step_(filter_step_of(pass)),
        streams_(streams_samples(conv, positions * filter_step_, team)),
        copies_(streams_ ? team.size() : 1),
        block_(choose_block()) {
    reserve_blocks(block_, copies_, !correlates && (streams_ || team.size() == 1), team);
    if (convolves) values_ = scratch.reserve(positions * filter_step_);
    if (correlates) sums_ = scratch.reserve(positions * filter_step_, copies_);
  }

  Kernel kernel() const { return describe(streams_ ? std::max<std::int64_t>(block_ / tiles_per_sample(), 1) : 0); }

  void begin(const Frame& frame) const {
    if (correlates) clear_copies(frame, sums_, copies_);
    if (convolves) for_each_piece(frame, values_, &WinogradPass::transform_filters);
  }

  void run(const Frame& frame) const {
    const std::int64_t tiles = frame.samples * tiles_per_sample();
    const std::int64_t size = std::min(block_, round_up<std::int64_t>(ceil_div(tiles, ceil_div(tiles, block_)), 6));
    for (std::int64_t first = 0; first < tiles; first += size) {
      const Block block = open_block(frame, {first, std::min(first + size, tiles)});
      frame.team.split(positions, 1, [&](Range own, int) {
        for (std::int64_t p = own.begin; p < own.end; ++p) multiply_position(frame, block, p);
      });
      close_block(frame, block);
    }
  }

  void end(const Frame& frame) const {
    if (!correlates) return;
    add_copies(frame, sums_, copies_, positions * filter_step_);
    for_each_piece(frame, sums_, &WinogradPass::store_gradient);
  }

 private:
  /// As many tiles as the second-level cache holds; but where the filters come from memory, enough to repay that.
  std::int64_t choose_block() const {
    const std::int64_t wanted = positions * filter_step_ <= kFilterFloatsInCache ? 48 : kMostTilesAtOnce;
    return std::min(wanted, round_up<std::int64_t>(conv.batch * tiles_per_sample(), 6));
  }

  /// Transformed filters lie as [position][panel][source channel][panel.width].
  float* filters_of(float* all, const Panel& panel) const {
    return all + std::int64_t{panel.first} * filters.sources();
  }

  template <typename Step>
  void for_each_piece(const Frame& frame, const ScratchLayout::Part<float>& all, Step step) const {
    frame.team.split(filters.piece_count(panels), 2, [&](Range own, int slot) {
      for (std::int64_t i = own.begin; i < own.end; ++i) {
        const auto [panel, some] = filters.piece(panels, i);
        (this->*step)(frame, panel, some, {filters_of(all.in(frame), panel) + some.begin * panel.width, filter_step_},
                      slot);
      }
    });
  }

  void multiply_position(const Frame& frame, const Block& block, std::int64_t p) const {
    const Range all{0, filters.sources()};
    for (const Panel& panel : panels) {
      if (correlates) {
        Product product = correlation(block, p, panel, all,
                                      filters_of(sums_.in(frame, frame.team.first()), panel) + p * filter_step_);
        product.addend = product.c;
        product.ahead = frame.ahead;
        multiply(panel, product);
      }
      if (convolves) {
        Product product = convolution(block, p, panel, all, filters_of(values_.in(frame), panel) + p * filter_step_);
        product.ahead = frame.ahead;
        multiply(panel, product);
      }
    }
  }

  std::int64_t filter_step_;
  bool streams_;
  int copies_;
  std::int64_t block_;  // tiles at once
  ScratchLayout::Part<float> values_;
  ScratchLayout::Part<float> sums_;
};

/// Takes all the tiles as one block, and transforms each piece of the filters just before its one use.
class PiecemealFilters : WinogradPass {
 public:
  PiecemealFilters(const WinogradPass& pass, const Team& team)
      : WinogradPass(pass), piece_step_(staggered(kSourcesInPiece * panels[0].width)) {
    reserve_blocks(round_up<std::int64_t>(conv.batch * tiles_per_sample(), 6), 1, false, team);
    pieces_ = scratch.reserve(positions * piece_step_, team.size());
  }

  Kernel kernel() const { return describe(0); }

  void run(const Frame& frame) const {
    const Block block = open_block(frame, {0, frame.samples * tiles_per_sample()});
    frame.team.split(std::ssize(panels), 1, [&](Range own, int slot) {
      for (std::int64_t i = own.begin; i < own.end; ++i) multiply_panel(frame, block, panels[i], slot);
    });
    close_block(frame, block);
  }

 private:
  static constexpr std::int64_t kSourcesInPiece = 192;

  void multiply_panel(const Frame& frame, const Block& block, const Panel& panel, int slot) const {
    const TileBuffer piece{pieces_.in(frame, slot), piece_step_, panel.width};
    const auto in_steps = [](Range all, std::int64_t step, const auto& work) {
      for (std::int64_t first = all.begin; first < all.end; first += step) work(overlap({first, first + step}, all));
    };
    in_steps({0, correlates ? filters.sources() : 0}, kSourcesInPiece, [&](Range some) {
      for (std::int64_t p = 0; p < positions; ++p)
        multiply(panel, correlation(block, p, panel, some, piece.position(p)));
      in_steps(some, FilterView::kSourcesAtOnce,
               [&](Range few) { store_gradient(frame, panel, few, piece.from_tile(few.begin - some.begin), slot); });
    });
    in_steps({0, convolves ? filters.sources() : 0}, kSourcesInPiece, [&](Range some) {
      in_steps(some, FilterView::kSourcesAtOnce,
               [&](Range few) { transform_filters(frame, panel, few, piece.from_tile(few.begin - some.begin), slot); });
      for (std::int64_t p = 0; p < positions; ++p)
        multiply(panel, convolution(block, p, panel, some, piece.position(p)));
    });
  }

  std::int64_t piece_step_;
  ScratchLayout::Part<float> pieces_;
};

template <typename Schedule>
Kernel scheduled(const WinogradPass& pass, const Team& team) {
  const auto driver = std::make_shared<const Schedule>(pass, team);
  return driven_by(driver, driver->kernel());
}

}  // namespace

Kernel winograd_kernel(const Convolution& conv, int tile, const Team& team) {
  const WinogradPass pass(conv, tile);
  const bool piecemeal = transforms_piecemeal(pass.positions * filter_step_of(pass),
                                              conv.batch * pass.tiles_per_sample(), pass.filters.sources());
  return piecemeal ? scheduled<PiecemealFilters>(pass, team) : scheduled<WholeFilters>(pass, team);
}

}  // namespace windlass::cpu
