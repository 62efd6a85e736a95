#include "backend/cpu/conv/winograd_pass.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace windlass::cpu {

WinogradPass::WinogradPass(const Convolution& convolution, int tile)
    : conv(convolution),
      convolves(conv.w != kAbsent),
      correlates(conv.dw != kAbsent),
      positions((tile + conv.kernel.x - 1) * (tile + conv.kernel.x - 1)),
      filters(conv, backward()),
      tile_(tile),
      transforms_(winograd_transforms(tile, conv.kernel.x, multiply.lanes)) {
  const Image& target = backward() ? conv.in : conv.out;
  target_ = {target, {ceil_div(target.height, tile), ceil_div(target.width, tile)}};
  source_ = {conv.in, target_.tiles, conv.pad};
  if (backward()) source_ = {conv.out, target_.tiles, {conv.kernel.y - 1 - conv.pad.y, conv.kernel.x - 1 - conv.pad.x}};
  panels = multiply.panels(target.channels);
}

void WinogradPass::reserve_blocks(std::int64_t tiles, int copies, bool overwrites, const Team& team) {
  const auto row_step = [](std::int64_t floats) { return floats % 128 == 0 ? staggered(floats) : floats; };
  source_step_ = row_step(round_up(filters.sources(), multiply.lanes));
  target_step_ = row_step(columns());
  position_step_ = staggered(tiles * std::max(source_step_, target_step_));
  sources_from_ = overwrites ? 1 : positions;
  tiles_ = scratch.reserve((sources_from_ + positions) * position_step_, copies);
  taps_ = scratch.reserve(conv.taps() * FilterView::kSourcesAtOnce * panels[0].width, team.size());
  source_rows_ = even_rows(tiles, source_step_);
  target_rows_ = even_rows(tiles, target_step_);
  channel_rows_ = even_rows(filters.sources(), 1);
  for (const Panel& panel : panels) filter_rows_.at(panel.vectors - 1) = even_rows(filters.sources(), panel.width);
}

WinogradPass::Block WinogradPass::open_block(const Frame& frame, Range tiles) const {
  const TileBuffer targets{tiles_.in(frame, frame.team.first()), position_step_, target_step_};
  const TileBuffer sources{targets.position(sources_from_), position_step_, source_step_};
  frame.team.split(tiles.size(), 1, [&](Range own, int) {
    const Range some{tiles.begin + own.begin, tiles.begin + own.end};
    transforms_.source(source_, frame.at(backward() ? conv.dy : conv.x), some, sources.from_tile(own.begin));
    if (!correlates) return;
    transforms_.target_adjoint(target_, frame.at(backward() ? conv.x : conv.dy), some, targets.from_tile(own.begin));
  });
  return {tiles, sources, targets};
}

void WinogradPass::close_block(const Frame& frame, const Block& block) const {
  if (!convolves) return;
  const Epilogue epilogue{frame.at(conv.bias), frame.at(conv.addend), conv.relu};
  frame.team.split(block.tiles.size(), 1, [&](Range own, int) {
    transforms_.target(target_, block.targets.from_tile(own.begin),
                       {block.tiles.begin + own.begin, block.tiles.begin + own.end}, epilogue,
                       frame.at(backward() ? conv.dx : conv.y));
  });
}

void WinogradPass::transform_filters(const Frame& frame, const Panel& panel, Range some, TileBuffer to,
                                     int slot) const {
  filters.pack(frame.at(conv.w), panel, some, taps_.in(frame, slot), some.size() * panel.width);
  transforms_.filters(taps_.in(frame, slot), some.size() * panel.width, to);
}

void WinogradPass::store_gradient(const Frame& frame, const Panel& panel, Range some, TileBuffer from, int slot) const {
  transforms_.filters_adjoint(from, some.size() * panel.width, taps_.in(frame, slot));
  filters.unpack(taps_.in(frame, slot), some.size() * panel.width, panel, some, frame.at(conv.dw));
}

Product WinogradPass::correlation(const Block& block, std::int64_t p, const Panel& panel, Range some,
                                  float* sums) const {
  const int last = multiply.packed_last(panel);
  return {.rows = static_cast<int>(some.size()),
          .depth = static_cast<int>(block.tiles.size()),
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

Product WinogradPass::convolution(const Block& block, std::int64_t p, const Panel& panel, Range some,
                                  const float* values) const {
  const int last = multiply.packed_last(panel);
  float* targets = block.targets.position(p) + panel.first;
  return {.rows = static_cast<int>(block.tiles.size()),
          .depth = static_cast<int>(some.size()),
          .a = block.sources.position(p) + some.begin,
          .a_rows = source_rows_.data(),
          .b = values,
          .b_step = panel.width,
          .b_last = last,
          .c = targets,
          .c_rows = target_rows_.data(),
          .c_last = last,
          .addend = some.begin == 0 ? nullptr : targets};
}

Kernel WinogradPass::describe(std::int64_t samples_at_once) const {
  return {.name = fmt::format("Winograd F({0}x{0}, {1}x{1})", tile_, conv.kernel.x),
          .scratch_bytes = scratch.bytes(),
          .streamed = conv.streamed(),
          .whole = conv.whole(),
          .samples_at_once = samples_at_once,
          .prefetches = true};
}

}  // namespace windlass::cpu
