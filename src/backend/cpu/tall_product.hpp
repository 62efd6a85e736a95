#pragma once

#include <optional>

#include "backend/cpu/conv/convolution.hpp"
#include "backend/cpu/kernel.hpp"

namespace windlass::cpu {

/// Nothing unless the MatMul has enough rows to repay packing its right side, as those of a transformer do.
std::optional<Kernel> tall_product_kernel(const Site& site);

/// The same for the weight gradient of a 1x1 convolution, which is such a product over all pixels.
std::optional<Kernel> pointwise_gradient_kernel(const Convolution& conv, const Team& team);

}  // namespace windlass::cpu
