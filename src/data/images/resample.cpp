// Each row of the result is first a weighted sum of the image's rows, which runs along whole vectors. Only that one row
// is then filtered sideways, with a pixel's colours in the lanes.

#include "data/images/resample.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "base/portable.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "data/images/resample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace windlass::images::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Colours = float __attribute__((vector_size(4 * sizeof(float))));

/// Calls `step(tag, i)` so as to cover [0, count) with whole vectors, of which the last two may overlap.
template <typename T, typename Step>
HWY_INLINE void cover(std::int64_t count, const Step& step) {
  const hn::ScalableTag<T> wide;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(wide));
  if (count < lanes) {
    for (std::int64_t i = 0; i < count; ++i) step(hn::CappedTag<T, 1>(), i);
    return;
  }
  for (std::int64_t i = 0; i < count - lanes; i += lanes) step(wide, i);
  step(wide, count - lanes);
}

void split_row(const std::uint8_t* from, int pixel_bytes, std::int64_t width, Planes to) {
  cover<std::uint8_t>(width, [=](auto tag, std::int64_t x) HWY_ATTR {
    const auto store = [=](auto values, int plane) HWY_ATTR {
      const auto at = to.mirrored ? width - x - static_cast<std::int64_t>(hn::Lanes(tag)) : x;
      hn::StoreU(to.mirrored ? hn::Reverse(tag, values) : values, tag, to.first + plane * to.plane_bytes + at);
    };
    if (pixel_bytes == 1) {
      store(hn::LoadU(tag, from + x), 0);
      return;
    }
    hn::Vec<decltype(tag)> first;
    hn::Vec<decltype(tag)> second;
    hn::Vec<decltype(tag)> third;
    hn::Vec<decltype(tag)> unused;
    hn::LoadInterleaved4(tag, from + 4 * x, first, second, third, unused);
    store(first, 0);
    store(second, 1);
    store(third, 2);
  });
}

/// `kCount` is the number of taps, or 0 for any.
template <int kCount>
void sum_rows(const std::uint8_t* from, std::int64_t row_bytes, const float* HWY_RESTRICT weights, int count,
              std::int64_t values, float* HWY_RESTRICT to) {
  cover<float>(values, [=](auto tag, std::int64_t i) HWY_ATTR {
    const hn::Rebind<std::uint8_t, decltype(tag)> bytes;
    const hn::Rebind<std::int32_t, decltype(tag)> integers;
    auto sum = hn::Zero(tag);
    for (int tap = 0; tap < (kCount > 0 ? kCount : count); ++tap) {
      const auto row = hn::ConvertTo(tag, hn::PromoteTo(integers, hn::LoadU(bytes, from + tap * row_bytes + i)));
      sum = hn::MulAdd(hn::Set(tag, weights[tap]), row, sum);
    }
    hn::StoreU(sum, tag, to + i);
  });
}

template <int kCount, typename Pixel>
void sum_columns(const float* HWY_RESTRICT from, const Taps& columns, float* HWY_RESTRICT to) {
  constexpr std::int64_t kValues = std::is_same_v<Pixel, float> ? 1 : 4;
  const int count = kCount > 0 ? kCount : columns.count;
  const float* weights = columns.weights.data();
  const std::int32_t left = columns.firsts.front();
  for (const std::int32_t first : columns.firsts) {
    Pixel sum{};
    for (int tap = 0; tap < count; ++tap) {
      Pixel pixel;
      std::memcpy(&pixel, from + (first - left + tap) * kValues, sizeof pixel);
      sum += *weights++ * pixel;
    }
    std::memcpy(to, &sum, sizeof sum);
    to += kValues;
  }
}

void round_to_bytes(const float* from, std::int64_t values, std::uint8_t* to) {
  cover<float>(values, [=](auto tag, std::int64_t i) HWY_ATTR {
    const hn::Rebind<std::uint8_t, decltype(tag)> bytes;
    hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(hn::LoadU(tag, from + i))), bytes, to + i);
  });
}

template <typename Pixel>
auto column_summer(int count) {
  return count == 2 ? sum_columns<2, Pixel> : count == 3 ? sum_columns<3, Pixel> : sum_columns<0, Pixel>;
}

void resample_rows(const Pixels& from, const Taps& rows, const Taps& columns, Planes to) {
  const Range reach = columns.reach();
  if (rows.count == 1 && columns.count == 1 && reach.size() == columns.size()) {
    for (const std::int32_t row : rows.firsts) {
      split_row(from.at(row, reach.begin), from.pixel_bytes, reach.size(), to);
      to.first += to.row_bytes;
    }
    return;
  }
  const auto downwards = rows.count == 2 ? sum_rows<2> : rows.count == 3 ? sum_rows<3> : sum_rows<0>;
  const auto sideways =
      from.pixel_bytes == 1 ? column_summer<float>(columns.count) : column_summer<Colours>(columns.count);
  std::vector<float> wide(reach.size() * from.pixel_bytes);
  std::vector<float> narrow(columns.size() * from.pixel_bytes);
  std::vector<std::uint8_t> rounded(narrow.size());
  for (std::int64_t y = 0; y < rows.size(); ++y) {
    downwards(from.at(rows.firsts[y], reach.begin), from.row_bytes, &rows.weights[y * rows.count], rows.count,
              std::ssize(wide), wide.data());
    sideways(wide.data(), columns, narrow.data());
    round_to_bytes(narrow.data(), std::ssize(narrow), rounded.data());
    split_row(rounded.data(), from.pixel_bytes, columns.size(), to);
    to.first += to.row_bytes;
  }
}

}  // namespace
}  // namespace windlass::images::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::images {

Taps::Taps(const Axis& axis, bool averages, int reduction) {
  const double start = axis.start / reduction;
  const double step = axis.step / reduction;
  const Range source{axis.source.begin / reduction, ceil_div(axis.source.end, std::int64_t{reduction})};
  // A triangle that reaches this far to each side.
  const double radius = step == 1 && start == std::floor(start) ? 0.5 : averages ? std::max(step, 1.0) : 1.0;
  count = static_cast<int>(std::min<std::int64_t>(std::ceil(2 * radius), source.size()));
  firsts.reserve(axis.filled.size());
  weights.reserve(axis.filled.size() * count);
  for (auto i = axis.filled.begin; i < axis.filled.end; ++i) {
    const double centre = start + (static_cast<double>(i) + 0.5) * step;
    const auto first = std::clamp<std::int64_t>(std::llround(centre - radius), source.begin, source.end - count);
    firsts.push_back(static_cast<std::int32_t>(first));
    float total = 0;
    for (auto pixel = first; pixel < first + count; ++pixel) {
      total += weights.emplace_back(std::max(0.0, radius - std::abs(static_cast<double>(pixel) + 0.5 - centre)));
    }
    for (float& weight : std::span(weights).last(count)) weight /= total;
  }
}

HWY_EXPORT(resample_rows);
void resample(const Pixels& from, const Taps& rows, const Taps& columns, const Planes& to) {
  HWY_DYNAMIC_DISPATCH(resample_rows)(from, rows, columns, to);
}

}  // namespace windlass::images
#endif
