#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/portable.hpp"
#include "base/range.hpp"
#include "optim/gradient_sum.hpp"

namespace windlass {

/// A weight matrix whose gradient is left^T right, for two thin matrices with a row per sample.
struct FactoredMatrix {
  std::int64_t offset = 0;
  std::int64_t height = 0;  // also the width of `left`
  std::int64_t width = 0;   // and of `right`

  Range range() const { return {offset, offset + height * width}; }
};

/// What travels between hosts.
struct WireSettings {
  bool bf16 = false;
  std::int64_t inbox_floats = std::int64_t{1} << 25;  // about the most that an owner keeps for other hosts' gradients
  std::vector<FactoredMatrix> factored;               // from the last; only without servers and clipping
  std::int64_t global_batch = 0;                      // the rows of all workers' factors

  /// The room that a payload takes.
  std::int64_t floats_for(Range range) const { return bf16 ? ceil_div<std::int64_t>(range.size(), 2) : range.size(); }
};

// Payloads of bfloat16, two to a float. It has float's range, and sums are made in float, so nothing overflows that
// would not have anyway.

/// Rounds the sum of the sources' first `count` values.
void pack_sum(GradientSources sources, std::int64_t count, std::span<float> payload);

void add_unpacked(std::span<const float> payload, std::span<float> values);

/// Rounds the change from `published` to `exact`, and applies it as a receiver will. What rounding loses stays in the
/// difference, and goes out in a later step.
void pack_change(std::span<const float> exact, std::span<float> published, std::span<float> payload);

}  // namespace windlass
