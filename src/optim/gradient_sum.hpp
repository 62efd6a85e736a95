#pragma once

#include <span>

namespace windlass {

/// One or more arrays that are summed elementwise, from the first to the last.
using GradientSources = std::span<const float* const>;

void sum_gradients(GradientSources sources, std::span<float> sum);

/// The same bits for any number of threads.
double squared_norm(std::span<const float> values);

}  // namespace windlass
