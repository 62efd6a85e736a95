#pragma once

#include <cstdint>

namespace windlass::cpu {

/// The floats in this CPU's widest vector.
int widest_lanes();

/// The floats in the vectors for rows of this length. A row must fill a vector, so for short ones AVX-512 gives way to
/// AVX2, unless the compiler's flags have left that out.
int lanes_for(std::int64_t row_length);

}  // namespace windlass::cpu

/// Like HWY_DYNAMIC_DISPATCH, for a result of `lanes_for`.
#define WINDLASS_DISPATCH_FOR(lanes, function) \
  ((lanes) < widest_lanes() ? HWY_CHOOSE_AVX2(function) : HWY_DYNAMIC_POINTER(function))
