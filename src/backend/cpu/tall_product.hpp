#pragma once

#include <optional>

#include "backend/cpu/kernel.hpp"

namespace windlass::cpu {

/// Nothing unless the MatMul has enough rows to repay packing its right side, as those of a transformer do.
std::optional<Kernel> tall_product_kernel(const Site& site);

}  // namespace windlass::cpu
