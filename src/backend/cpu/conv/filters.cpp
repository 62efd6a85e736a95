#include "backend/cpu/conv/filters.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "backend/cpu/transpose.hpp"

namespace windlass::cpu {

FilterView::FilterView(const Convolution& conv, bool backward)
    : backward_(backward),
      sources_(backward ? conv.out.channels : conv.in.channels),
      filter_floats_(std::int64_t{conv.taps()} * conv.in.channels),
      classes_across_(conv.stride.x),
      places_(conv.taps()) {
  if (!backward) {
    classes_.push_back({conv.kernel});
    std::iota(places_.begin(), places_.end(), 0);
    return;
  }
  int next = 0;
  for (int top = 0; top < conv.stride.y; ++top) {
    for (int left = 0; left < conv.stride.x; ++left) {
      const Pair kernel{ceil_div(std::max(conv.kernel.y - top, 0), conv.stride.y),
                        ceil_div(std::max(conv.kernel.x - left, 0), conv.stride.x)};
      classes_.push_back({kernel, next});
      for (int y = kernel.y - 1; y >= 0; --y) {
        for (int x = kernel.x - 1; x >= 0; --x)
          places_[(top + y * conv.stride.y) * conv.kernel.x + left + x * conv.stride.x] = next++;
      }
    }
  }
}

std::pair<const Panel&, Range> FilterView::piece(const std::vector<Panel>& panels, std::int64_t index) const {
  const std::int64_t panel = backward_ ? index % std::ssize(panels) : index / source_blocks();
  const std::int64_t block = backward_ ? index / std::ssize(panels) : index % source_blocks();
  return {panels[panel], overlap({block * kSourcesAtOnce, (block + 1) * kSourcesAtOnce}, {0, sources_})};
}

/// Calls `move(length, stored, packed)` for matrices of which `stored(lane)[i]` and `packed(i)[lane]` are one element.
template <typename Stored, typename Packed, typename Move>
void FilterView::for_each_matrix(Stored* weights, const Panel& panel, Range some, Packed* packed, std::int64_t tap_step,
                                 const Move& move) const {
  const auto taps = std::ssize(places_);
  const std::int64_t width = panel.width;
  const std::int64_t last_vector = width - width / panel.vectors;
  std::array<std::int64_t, kWidestPanel> targets;
  for (std::int64_t lane = 0; lane < width; ++lane) {
    targets[lane] = (panel.first + (lane < last_vector ? lane : panel.last + lane - last_vector)) *
                    (backward_ ? taps : filter_floats_);
  }
  const auto stored_from = [&](std::int64_t offset) {
    return [&targets, first = weights + offset](std::int64_t lane) { return first + targets[lane]; };
  };
  if (!backward_ && taps == 1) return move(some.size(), stored_from(some.begin), rows_at(packed, width));
  for (std::int64_t source = some.begin; source < some.end; ++source, packed += width) {
    move(taps, stored_from(source * (backward_ ? filter_floats_ : taps)),
         [=, places = places_.data()](std::int64_t tap) { return packed + places[tap] * tap_step; });
  }
}

void FilterView::pack(const float* weights, const Panel& panel, Range some, float* packed,
                      std::int64_t tap_step) const {
  for_each_matrix(weights, panel, some, packed, tap_step, [&](std::int64_t length, const auto& from, const auto& to) {
    transpose(panel.width, length, from, to);
  });
}

void FilterView::unpack(const float* packed, std::int64_t tap_step, const Panel& panel, Range some,
                        float* weights) const {
  for_each_matrix(weights, panel, some, packed, tap_step, [&](std::int64_t length, const auto& to, const auto& from) {
    transpose(length, panel.width, from, to);
  });
}

}  // namespace windlass::cpu
