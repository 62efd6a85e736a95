#pragma once

#include <cmath>
#include <cstdint>

#include "backend/cuda/kernels/array.hpp"
#include "backend/geometry.hpp"

namespace windlass::cuda {

struct GatherRows {
  std::int64_t count;
  GatherGeometry g;
  Array table, indices, y;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t row = g.row_of(indices[i / g.inner % g.picks]);
    y.set(i, row < 0 ? NAN : table[(i / g.inner / g.picks * g.rows + row) * g.inner + i % g.inner]);
  }
};

/// Each element of the table looks through all the indices: atomics would not sum in a fixed order.
struct ScatterRows {
  std::int64_t count;
  GatherGeometry g;
  Array dy, indices, table;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t row = i / g.inner % g.rows;
    const std::int64_t first = i / g.inner / g.rows * g.picks * g.inner + i % g.inner;
    float sum = 0;
    for (std::int64_t pick = 0; pick < g.picks; ++pick) {
      if (g.row_of(indices[pick]) == row) sum += dy[first + pick * g.inner];
    }
    table.set(i, sum);
  }
};

struct ResampleAxis {
  std::int64_t count;
  ResampleGeometry g;
  Array x, starts, places, weights, y;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t place = i / g.inner % g.to;
    const std::int64_t first = i / g.inner / g.to * g.from * g.inner + i % g.inner;
    float sum = 0;
    for (auto tap = static_cast<int>(starts[place]); tap < static_cast<int>(starts[place + 1]); ++tap) {
      sum += weights[tap] * x[first + static_cast<std::int64_t>(places[tap]) * g.inner];
    }
    y.set(i, sum);
  }
};

/// One index for each place.
struct TopValues {
  std::int64_t count;
  maths::ClassScores scores;
  std::int64_t k;
  Array x, values, indices;

  WINDLASS_PORTABLE void operator()(std::int64_t place) const {
    scores.for_each_top(k, x, place, [&](std::int64_t to, std::int64_t c) {
      values.set(to, x[scores.first_score(place) + c * scores.inner]);
      indices.set(to, static_cast<float>(c));
    });
  }
};

}  // namespace windlass::cuda
