#pragma once

#include <optional>

#include "backend/cpu/kernel.hpp"

namespace windlass::cpu {

/// Nothing unless the node is a pass of an undilated convolution with one filter for each channel, or a Sum over each
/// sample's pixels. A bias gradient is left to the caller.
std::optional<Kernel> depthwise_kernel(const Site& site);

}  // namespace windlass::cpu
