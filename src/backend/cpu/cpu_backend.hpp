#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "backend/backend.hpp"

namespace windlass {

enum class ConvolutionMethod : std::uint8_t { onednn, direct, winograd_2, winograd_4 };

/// A cost model picks each convolution's method, unless a test or benchmark has one that it prefers where it applies.
std::unique_ptr<Backend> make_cpu_backend(int threads, std::optional<ConvolutionMethod> preferred = std::nullopt);

/// Measures the floating-point operations a second that this many threads reach on a product that fits the cache.
double measure_cpu_peak(int threads);

}  // namespace windlass
