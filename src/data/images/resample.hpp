#pragma once

#include <cstdint>
#include <vector>

#include "data/images/codec.hpp"
#include "data/images/view.hpp"

namespace windlass::images {

/// For each filled pixel of an axis, the weights of `count` neighbouring pixels of the image.
struct Taps {
  /// `reduction` is how many times smaller the image was decoded.
  Taps(const Axis& axis, bool averages, int reduction);

  std::int64_t size() const { return std::ssize(firsts); }
  Range reach() const { return {firsts.front(), firsts.back() + count}; }

  int count = 1;  // 1 for an axis that is only cropped, or that has a single pixel
  std::vector<std::int32_t> firsts;
  std::vector<float> weights;
};

/// Where a row-major rectangle of each channel goes.
struct Planes {
  std::uint8_t* first;
  std::int64_t row_bytes;
  std::int64_t plane_bytes;
  bool mirrored;
};

/// Writes rows.size() x columns.size() pixels, to one plane or to three. `from` covers the reach of the taps.
void resample(const Pixels& from, const Taps& rows, const Taps& columns, const Planes& to);

}  // namespace windlass::images
