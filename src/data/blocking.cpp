#include "data/blocking.hpp"

#include <algorithm>

#include "base/portable.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kUsualBlockBytes = std::int64_t{256} << 10;  // a random read of this size is cheap anywhere
constexpr std::int64_t kLargestBlockBytes = kWindowBytes / 32;      // so that a window has many blocks
constexpr std::int64_t kMostBlocks = std::int64_t{1} << 22;         // bounds the cache's directory
constexpr std::int64_t kBlocksOfSmallChunks = 4096;                 // chunks are merged only beyond this many
constexpr std::int64_t kLeastWindowOfChunks = 64;
constexpr std::int64_t kWindowsOfChunks = 20;  // so that a cache of a tenth of the data holds two windows

}  // namespace

Blocking choose_blocking(std::int64_t samples, std::int64_t sample_bytes, std::int64_t chunk_rows) {
  const auto total_bytes = samples * sample_bytes;
  const bool chunked = chunk_rows > 0;
  const bool large = total_bytes > kWindowBytes;

  auto wanted_bytes = std::clamp(total_bytes / kMostBlocks, kUsualBlockBytes, kLargestBlockBytes);
  if (chunked) wanted_bytes = std::min(wanted_bytes, total_bytes / kBlocksOfSmallChunks);
  const auto grain = std::clamp<std::int64_t>(chunk_rows, 1, samples);
  auto block_rows = std::clamp(wanted_bytes / sample_bytes / grain * grain, grain, samples);
  // Mixing comes before speed: a huge chunk is read in pieces, though each piece decompresses it again.
  if (large) block_rows = ceil_div(block_rows, ceil_div(block_rows * sample_bytes, kLargestBlockBytes));

  const auto blocks = ceil_div(samples, block_rows);
  if (block_rows == 1) return {1, blocks};
  auto window_blocks = blocks;
  if (chunked) window_blocks = std::min(window_blocks, std::max(kLeastWindowOfChunks, blocks / kWindowsOfChunks));
  if (large) window_blocks = std::min(window_blocks, kWindowBytes / (block_rows * sample_bytes));
  return {block_rows, window_blocks};
}

}  // namespace windlass
