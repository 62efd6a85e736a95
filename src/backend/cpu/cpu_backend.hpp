#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "backend/backend.hpp"

namespace windlass {

/// Within these limits, and with at least 16 inputs, a dense layer's gradient always goes to a GradientSink if there is
/// one, and each element is summed in the order of the samples, however the rows are shared out.
inline constexpr std::int64_t kMostThinRows = 512;
inline constexpr std::int64_t kWidestDenseLayer = std::int64_t{1} << 20;

enum class ConvolutionMethod : std::uint8_t { onednn, direct, winograd_2, winograd_4, winograd_5 };

/// A cost model picks each convolution's method, unless a test or benchmark has one that it prefers where it applies.
std::unique_ptr<Backend> make_cpu_backend(int threads, std::optional<ConvolutionMethod> preferred = std::nullopt);

/// Measures the floating-point operations a second that this many threads reach on a product that fits the cache.
double measure_cpu_peak(int threads);

}  // namespace windlass
