#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace windlass::cpu {

/// Sets `to(c)[r] = from(r)[c]` for a matrix of `rows` x `columns`; both functions give a row's address.
template <typename From, typename To>
void transpose(std::int64_t rows, std::int64_t columns, const From& from, const To& to) {
  if (rows < 4 || columns < 4) {
    for (std::int64_t c = 0; c < columns; ++c) {
      for (std::int64_t r = 0; r < rows; ++r) to(c)[r] = from(r)[c];
    }
    return;
  }
  // Vectors of four, which every CPU has, keep up with memory here.
  using Four = float __attribute__((vector_size(16)));
  const auto block = [&](std::int64_t r, std::int64_t c) {
    const auto load = [&](int i) {
      Four row;
      std::memcpy(&row, from(r + i) + c, sizeof row);
      return row;
    };
    const auto store = [&](int i, Four row) { std::memcpy(to(c + i) + r, &row, sizeof row); };
    const auto low = [](Four a, Four b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
    const auto high = [](Four a, Four b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
    const Four low_02 = low(load(0), load(2));
    const Four low_13 = low(load(1), load(3));
    const Four high_02 = high(load(0), load(2));
    const Four high_13 = high(load(1), load(3));
    store(0, low(low_02, low_13));
    store(1, high(low_02, low_13));
    store(2, low(high_02, high_13));
    store(3, high(high_02, high_13));
  };
  // Squares of a cache line's width use up every line that they touch. At the edges, blocks overlap.
  constexpr std::int64_t kLine = 16;
  for (std::int64_t top = 0; top < rows; top += kLine) {
    for (std::int64_t left = 0; left < columns; left += kLine) {
      for (std::int64_t r = top; r < std::min(top + kLine, rows); r += 4) {
        for (std::int64_t c = left; c < std::min(left + kLine, columns); c += 4)
          block(std::min(r, rows - 4), std::min(c, columns - 4));
      }
    }
  }
}

/// The addresses of evenly spaced rows.
template <typename T>
auto rows_at(T* first, std::int64_t step) {
  return [=](std::int64_t row) { return first + row * step; };
}

}  // namespace windlass::cpu
