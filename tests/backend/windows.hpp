#pragma once

#include <cstdint>

#include "graph/ops.hpp"

namespace windlass::testing {

/// A 2-D window that is the same along both axes.
inline op::Window square(std::int64_t kernel, std::int64_t stride = 1, std::int64_t pad = 0) {
  return {{kernel, kernel}, {stride, stride}, {pad, pad}, {pad, pad}, {1, 1}};
}

}  // namespace windlass::testing
