#pragma once

// Marks maths that is written once and compiled for both the host and the GPU.
#ifdef __CUDACC__
#define WINDLASS_PORTABLE __host__ __device__
#else
#define WINDLASS_PORTABLE
#endif

namespace windlass {

template <typename T>
WINDLASS_PORTABLE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
WINDLASS_PORTABLE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace windlass
