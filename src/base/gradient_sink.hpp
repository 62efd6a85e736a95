#pragma once

#include <array>

#include "base/range.hpp"

namespace windlass {

/// Takes gradients straight from a kernel, while they are in cache, in place of the gradient arena. It is how a lone
/// worker that does not clip updates a large matrix without ever storing its gradient. Ranges are of the weight arena.
class GradientSink {
 public:
  virtual ~GradientSink() = default;

  /// In this step, all of `range` will come through `take`, and its weights are not read again.
  virtual void expect(Range range) = 0;

  /// Several threads may call it at once, for disjoint parts.
  virtual void take(Range part, const float* gradient) = 0;

  /// Where the arrays that `take(part)` will read start, for prefetching. Unused entries are null.
  virtual std::array<const float*, 3> arrays_for(Range part) const = 0;
};

}  // namespace windlass
