#pragma once

#include "backend/cpu/conv/convolution.hpp"
#include "backend/cpu/cpu_backend.hpp"

namespace windlass::cpu {

/// The side of a Winograd method's tiles, and 0 for any other method.
constexpr int winograd_tile(ConvolutionMethod method) {
  using enum ConvolutionMethod;
  return method == winograd_2 ? 2 : method == winograd_4 ? 4 : method == winograd_5 ? 5 : 0;
}

/// Estimated cycles of one core for one group, from shapes and the vector width alone, so that the same hardware always
/// makes the same choice. Infinite where the method does not apply.
double estimated_cycles(const Convolution& conv, ConvolutionMethod method);

/// The same for the sparse weight gradient behind a max-pool with this many windows in a sample.
double estimated_sparse_cycles(const Convolution& conv, std::int64_t windows);

}  // namespace windlass::cpu
