#include "backend/cpu/conv/filters.hpp"

#include <algorithm>
#include <numeric>

namespace windlass::cpu {
namespace {

/// Calls `move(index in the weights, index in the packed panel)` for every element.
template <typename Move>
void for_each_weight(const FilterView& view, const Panel& panel, Range some, const Move& move) {
  // A few sources at a time, so that the lines on both sides are used up while they are in cache.
  constexpr std::int64_t kSourcesAtOnce = 16;
  const int last_vector = panel.width - panel.width / panel.vectors;
  const std::int64_t width = panel.width;
  const std::int64_t source_stride = view.source_stride;
  for (std::int64_t first = 0; first < some.size(); first += kSourcesAtOnce) {
    const std::int64_t count = std::min(kSourcesAtOnce, some.size() - first);
    for (int lane = 0; lane < width; ++lane) {
      const int target = panel.first + (lane < last_vector ? lane : panel.last + lane - last_vector);
      const std::int64_t filter = target * view.target_stride + (some.begin + first) * source_stride;
      std::int64_t packed = first * width + lane;
      for (const int tap : view.taps) {
        for (std::int64_t i = 0; i < count; ++i) move(filter + tap + i * source_stride, packed + i * width);
        packed += some.size() * width;
      }
    }
  }
}

}  // namespace

FilterView FilterView::forward(const Convolution& conv) {
  FilterView view{conv.kernel, conv.in.channels, conv.taps(), std::int64_t{conv.taps()} * conv.in.channels,
                  std::vector<int>(conv.taps())};
  std::iota(view.taps.begin(), view.taps.end(), 0);
  return view;
}

FilterView FilterView::backward(const Convolution& conv, Pair first) {
  const Pair kernel{ceil_div(std::max(conv.kernel.y - first.y, 0), conv.stride.y),
                    ceil_div(std::max(conv.kernel.x - first.x, 0), conv.stride.x)};
  FilterView view{kernel, conv.out.channels, std::int64_t{conv.taps()} * conv.in.channels, conv.taps()};
  for (int y = kernel.y - 1; y >= 0; --y) {
    for (int x = kernel.x - 1; x >= 0; --x) {
      view.taps.push_back((first.y + y * conv.stride.y) * conv.kernel.x + first.x + x * conv.stride.x);
    }
  }
  return view;
}

void FilterView::pack(const float* weights, const Panel& panel, Range some, float* packed) const {
  for_each_weight(*this, panel, some, [=](std::int64_t stored, std::int64_t at) { packed[at] = weights[stored]; });
}

void FilterView::unpack(const float* packed, const Panel& panel, Range some, float* weights) const {
  for_each_weight(*this, panel, some, [=](std::int64_t stored, std::int64_t at) { weights[stored] = packed[at]; });
}

}  // namespace windlass::cpu
