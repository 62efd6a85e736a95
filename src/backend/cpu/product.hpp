#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "backend/cpu/prefetcher.hpp"
#include "backend/cpu/vector_width.hpp"

namespace windlass::cpu {

/// Some columns of a matrix that the micro-kernel holds in registers at once. Where the matrix's width is no multiple
/// of the vector's, the last vector overlaps the one before it, so that no load or store needs a mask.
struct Panel {
  int first = 0;  // column
  int vectors = 0;
  int width = 0;  // vectors * lanes: what a row takes when packed, without the overlap
  int last = 0;   // the column of the last vector, counted from `first`
};

inline constexpr int kWidestPanel = 64;

/// c = a * b for one panel. Rows of a and c are found through tables, so a can be the patches of an image as they lie.
/// The sum goes over `runs` stretches of `depth` terms. All steps and offsets are in floats.
struct Product {
  int rows = 0;
  int runs = 1;
  int depth = 0;

  const float* a = nullptr;
  const std::int32_t* a_rows = nullptr;
  std::int64_t a_step = 1;
  std::int64_t a_run_step = 0;

  const float* b = nullptr;
  std::int64_t b_step = 0;
  std::int64_t b_run_step = 0;
  int b_last = 0;  // where the last vector of a row starts

  float* c = nullptr;
  const std::int32_t* c_rows = nullptr;
  int c_last = 0;

  const float* bias = nullptr;    // like one row of c
  const float* addend = nullptr;  // like c, and may be c
  bool relu = false;

  Prefetcher* ahead = nullptr;
};

/// The register-tiled micro-kernel, for one instruction set.
struct Multiplier {
  int lanes = 0;
  int panel_vectors = 0;  // the usual width of a panel
  std::array<void (*)(const Product&), 4> by_vectors{};

  void operator()(const Panel& panel, const Product& product) const { by_vectors.at(panel.vectors - 1)(product); }

  /// Covers `columns`, which must be at least `lanes`. Overlapping vectors always share a panel.
  std::vector<Panel> panels(std::int64_t columns) const;

  /// Where the last vector of a packed row starts.
  int packed_last(const Panel& panel) const { return panel.width - lanes; }
};

/// For a result of `lanes_for`.
Multiplier multiplier(int lanes);

/// Every register tile's height divides this.
inline constexpr int kRowMultiple = 24;

/// The row table 0, step, 2 * step...
std::vector<std::int32_t> even_rows(std::int64_t count, std::int64_t step);

}  // namespace windlass::cpu
