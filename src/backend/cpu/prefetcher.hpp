#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace windlass::cpu {

/// Memory that will be needed soon. The micro-kernel fetches it bit by bit as it multiplies, so that memory and the
/// multipliers work at the same time. It is only a hint: what does not fit, or is not reached, is left out.
class Prefetcher {
 public:
  /// Fetch from `first`, moving on by `step` bytes with each term of the sum.
  struct Stretch {
    const std::byte* first;
    std::int64_t step;
  };

  explicit Prefetcher(std::int64_t most_bytes_per_term = 32) : most_step_(most_bytes_per_term) {}

  /// Queues `rows` rows of `bytes` that start `row_step` bytes apart.
  void add(const void* first, std::int64_t bytes, std::int64_t rows = 1, std::int64_t row_step = 0) {
    if (first == nullptr || bytes <= 0 || rows <= 0 || count_ == blocks_.size()) return;
    blocks_[count_++] = {static_cast<const std::byte*>(first), bytes, rows, row_step};
  }

  /// The share for a sum of `terms`; `idle` once nothing is left.
  Stretch take(std::int64_t terms, const void* idle) {
    if (current_ == count_ || terms == 0) return {static_cast<const std::byte*>(idle), 0};
    Block& block = blocks_[current_];
    Stretch stretch{block.first + done_, most_step_};
    if (const std::int64_t left = block.bytes - done_; left > terms * most_step_) {
      done_ += terms * most_step_;
    } else {
      stretch.step = (left + terms - 1) / terms;
      done_ = 0;
      block.first += block.row_step;
      if (--block.rows == 0) ++current_;
    }
    return stretch;
  }

 private:
  struct Block {
    const std::byte* first;
    std::int64_t bytes;
    std::int64_t rows;
    std::int64_t row_step;
  };

  std::int64_t most_step_;
  std::array<Block, 8> blocks_{};
  std::size_t count_ = 0;
  std::size_t current_ = 0;
  std::int64_t done_ = 0;  // bytes of the current row
};

}  // namespace windlass::cpu
