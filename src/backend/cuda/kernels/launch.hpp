#pragma once

// The two forms of our kernels. Both are plain data with portable bodies, so the CPU can run them thread by thread.
// - An elementwise kernel has a `count`, and is called once with each index below it, in any order.
// - A Reduce is called by each thread of a block once per phase, with a barrier between phases.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/portable.hpp"

namespace windlass::cuda {

inline constexpr int kBlockThreads = 256;

/// The blocks of an elementwise kernel. Past the limit, each thread takes several indices.
constexpr std::int64_t blocks_for(std::int64_t count) {
  return std::clamp<std::int64_t>(ceil_div<std::int64_t>(count, kBlockThreads), 1, std::int64_t{1} << 16);
}

template <typename Elementwise>
WINDLASS_PORTABLE void run_thread(const Elementwise& kernel, std::int64_t blocks, std::int64_t block, int lane) {
  for (std::int64_t i = block * kBlockThreads + lane; i < kernel.count; i += blocks * kBlockThreads) kernel(i);
}

/// What a reduction carries. It has no initialisers, since it lives in shared memory.
struct Pair {
  float first;
  float second;
};

/// The base of reductions that add.
struct Adding {
  WINDLASS_PORTABLE static Pair identity() { return {0, 0}; }
  WINDLASS_PORTABLE static Pair combine(Pair a, Pair b) { return {a.first + b.first, a.second + b.second}; }
};

/// A block is `rows` threads for each of `columns()` outputs, and `parts` blocks share those outputs' terms. The order
/// of the sums depends on nothing else, so results repeat on any GPU.
struct ReductionShape {
  std::int64_t outputs = 1;
  std::int64_t terms = 1;         // of each output
  bool outputs_adjacent = false;  // neighbours in memory belong to neighbouring outputs, and not to one
  int rows = 1;                   // a power of two
  int parts = 1;

  WINDLASS_PORTABLE int columns() const { return kBlockThreads / rows; }
  WINDLASS_PORTABLE std::int64_t blocks() const { return ceil_div<std::int64_t>(outputs, columns()) * parts; }

  /// The Pairs that the first of two launches leaves for the second.
  std::int64_t partial_count() const { return parts > 1 ? outputs * parts : 0; }
};

constexpr ReductionShape shape_reduction(std::int64_t outputs, std::int64_t terms, bool outputs_adjacent,
                                         std::int64_t most_blocks = 1024) {
  constexpr std::int64_t kWarp = 32;
  constexpr std::int64_t kLeastTermsPerThread = 16;
  const auto lanes_for = [](std::int64_t count, std::int64_t limit) {
    return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::min(count, limit))));
  };
  const int rows = lanes_for(terms, kBlockThreads / (outputs_adjacent ? lanes_for(outputs, kWarp) : 1));
  const auto tiles = ceil_div<std::int64_t>(outputs, kBlockThreads / rows);
  const std::int64_t parts = std::min(terms / (rows * kLeastTermsPerThread), most_blocks / tiles);
  return {outputs, terms, outputs_adjacent, rows, static_cast<int>(std::max<std::int64_t>(parts, 1))};
}

/// Combines `body.term(output, t)` over all t, and hands the total to `body.store(output, total)`. With several parts,
/// the totals go to `partials` instead, and `second_pass()` must follow.
template <typename Body>
struct Reduce {
  Body body;
  ReductionShape shape;
  Pair* partials = nullptr;
  bool reads_partials = false;

  Reduce second_pass() const { return {body, shape_reduction(shape.outputs, shape.parts, true, 1), partials, true}; }

  WINDLASS_PORTABLE int phases() const {
    int count = 2;
    for (int rows = shape.rows; rows > 1; rows /= 2) ++count;
    return count;
  }

  /// `shared` has a Pair for each lane of the block.
  WINDLASS_PORTABLE void operator()(std::int64_t block, int lane, int phase, Pair* shared) const {
    const int columns = shape.columns();
    const int row = shape.outputs_adjacent ? lane / columns : lane % shape.rows;
    const int column = shape.outputs_adjacent ? lane % columns : lane / shape.rows;
    const std::int64_t output = block / shape.parts * columns + column;
    const std::int64_t part = block % shape.parts;
    if (output >= shape.outputs) return;

    const int half = shape.rows >> phase;
    if (phase == 0) {
      shared[lane] = gather(output, part * shape.rows + row);
    } else if (row < half) {
      shared[lane] = Body::combine(shared[lane], shared[lane + half * (shape.outputs_adjacent ? columns : 1)]);
    } else if (row == 0 && shape.parts > 1) {
      partials[part * shape.outputs + output] = shared[lane];
    } else if (row == 0) {
      body.store(output, shared[lane]);
    }
  }

  WINDLASS_PORTABLE Pair gather(std::int64_t output, std::int64_t first) const {
    Pair total = Body::identity();
    for (std::int64_t t = first; t < shape.terms; t += static_cast<std::int64_t>(shape.rows) * shape.parts) {
      total = Body::combine(total, reads_partials ? partials[t * shape.outputs + output] : body.term(output, t));
    }
    return total;
  }
};

}  // namespace windlass::cuda
