#include "backend/cpu/transpose.hpp"

#include <hwy/highway.h>

#include <algorithm>

namespace windlass::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;  // 128-bit vectors, which every target has, keep up with memory here

HWY_INLINE void transpose_4x4(const float* from, std::int64_t from_step, float* to, std::int64_t to_step) {
  const hn::Full128<float> d;
  const auto row = [&](int i) { return hn::LoadU(d, from + i * from_step); };
  const auto low_02 = hn::InterleaveLower(d, row(0), row(2));
  const auto low_13 = hn::InterleaveLower(d, row(1), row(3));
  const auto high_02 = hn::InterleaveUpper(d, row(0), row(2));
  const auto high_13 = hn::InterleaveUpper(d, row(1), row(3));
  hn::StoreU(hn::InterleaveLower(d, low_02, low_13), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low_02, low_13), d, to + to_step);
  hn::StoreU(hn::InterleaveLower(d, high_02, high_13), d, to + 2 * to_step);
  hn::StoreU(hn::InterleaveUpper(d, high_02, high_13), d, to + 3 * to_step);
}

}  // namespace

void transpose(const float* from, std::int64_t from_step, std::int64_t rows, std::int64_t columns, float* to,
               std::int64_t to_step) {
  if (rows < 4 || columns < 4) {
    for (std::int64_t r = 0; r < rows; ++r) {
      for (std::int64_t c = 0; c < columns; ++c) to[c * to_step + r] = from[r * from_step + c];
    }
    return;
  }
  // Squares of a cache line's width use up every line that they touch. At the edges, blocks overlap.
  constexpr std::int64_t kLine = 16;
  for (std::int64_t top = 0; top < rows; top += kLine) {
    for (std::int64_t left = 0; left < columns; left += kLine) {
      for (std::int64_t r = top; r < std::min(top + kLine, rows); r += 4) {
        for (std::int64_t c = left; c < std::min(left + kLine, columns); c += 4) {
          const std::int64_t row = std::min(r, rows - 4);
          const std::int64_t column = std::min(c, columns - 4);
          transpose_4x4(from + row * from_step + column, from_step, to + column * to_step + row, to_step);
        }
      }
    }
  }
}

}  // namespace windlass::cpu
