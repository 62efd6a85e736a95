#pragma once

// What cuDNN and cuBLASLt document that each request computes, by plain loops over the sizes and strides that the
// module would give them. Operands are host memory.

#include "backend/cuda/routines.hpp"

namespace windlass::testing {

void compute(const cuda::Convolution& request, const cuda::Operands& operands);
void compute(const cuda::Normalization& request, const cuda::Operands& operands);
void compute(const cuda::MatrixProduct& request, const cuda::Operands& operands);

}  // namespace windlass::testing
