#include "optim/gradient_sum.hpp"

#include <array>
#include <numeric>
#include <vector>

#include "optim/host_loops.hpp"

namespace windlass {
namespace {

WINDLASS_EACH_VECTOR_WIDTH void sum_block(GradientSources sources, Range block, float* sum) {
  if (sources.size() == 1) {
    std::copy_n(sources[0] + block.begin, block.size(), sum + block.begin);
  } else {
    add_sources(sources, block.begin, block.size(), sum + block.begin);
  }
}

WINDLASS_EACH_VECTOR_WIDTH double squared_norm_of_block(const float* values, std::int64_t count) {
  constexpr std::int64_t kLanes = 32;  // fixed, so that every vector width adds in the same order
  std::array<double, kLanes> lanes{};
  const auto whole = count / kLanes * kLanes;
  for (std::int64_t i = 0; i < whole; i += kLanes) {
#pragma omp simd
    for (std::int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] += double{values[i + lane]} * values[i + lane];
  }
  for (auto i = whole; i < count; ++i) lanes[i - whole] += double{values[i]} * values[i];
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

}  // namespace

void sum_gradients(GradientSources sources, std::span<float> sum) {
  for_each_block({0, std::ssize(sum)}, [&](Range block) { sum_block(sources, block, sum.data()); });
}

double squared_norm(std::span<const float> values) {
  std::vector<double> of_block(ceil_div<std::int64_t>(std::ssize(values), kBlockFloats));
  for_each_block({0, std::ssize(values)}, [&](Range block) {
    of_block[block.begin / kBlockFloats] = squared_norm_of_block(values.data() + block.begin, block.size());
  });
  return std::accumulate(of_block.begin(), of_block.end(), 0.0);
}

}  // namespace windlass
