#pragma once

#include <cstdint>

namespace windlass {

/// The most data that a shuffle draws from at a time.
inline constexpr std::int64_t kWindowBytes = std::int64_t{512} << 20;

/// A block is a run of rows that is read as one. A window is the set of blocks whose rows are shuffled together.
/// Data of no more blocks than a window holds is shuffled fully.
struct Blocking {
  std::int64_t block_rows = 1;
  std::int64_t window_blocks = 1;

  bool operator==(const Blocking&) const = default;
};

/// `chunk_rows` is the number of rows that a stored chunk spans, or 0 if the data has no chunks.
/// The order of samples, and so every stored run, depends on this function: never change it.
Blocking choose_blocking(std::int64_t samples, std::int64_t sample_bytes, std::int64_t chunk_rows);

}  // namespace windlass
