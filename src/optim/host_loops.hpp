#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

#include "base/denormals.hpp"
#include "base/portable.hpp"
#include "base/range.hpp"
#include "optim/gradient_sum.hpp"

#ifdef __x86_64__
// Compiles a function, and all that is inlined into it, once for each vector width; the loader picks one.
#define WINDLASS_EACH_VECTOR_WIDTH __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WINDLASS_EACH_VECTOR_WIDTH
#endif

namespace windlass {

inline constexpr std::int64_t kBlockFloats = 8192;

/// Calls `body(block)` for each kBlockFloats of `range`, without denormals, on all threads if that is worth it.
template <typename Body>
void for_each_block(Range range, const Body& body, bool on_one_thread = false) {
  const auto blocks = ceil_div(range.size(), kBlockFloats);
  const auto run = [&](Range share) {
    const FlushDenormals flush;
    for (auto block = share.begin; block < share.end; ++block) {
      const auto begin = range.begin + block * kBlockFloats;
      body(Range{begin, std::min(begin + kBlockFloats, range.end)});
    }
  };
  if (on_one_thread || blocks < 4 || omp_in_parallel() || omp_get_max_threads() == 1) {
    run({0, blocks});
    return;
  }
#pragma omp parallel
  run(even_part(blocks, omp_get_num_threads(), omp_get_thread_num()));
}

/// sum[i] = the sources' values at `offset + i`, added in order. There are at least two.
[[gnu::always_inline]] inline void add_sources(GradientSources sources, std::int64_t offset, std::int64_t count,
                                               float* sum) {
  const float* so_far = sources[0] + offset;
  for (const float* source : sources.subspan(1)) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) sum[i] = so_far[i] + source[offset + i];
    so_far = sum;
  }
}

}  // namespace windlass
