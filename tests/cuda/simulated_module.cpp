// Stands in for the CUDA module, so that the real program can be tested with `--device cuda`. The host has
// SIMULATED_GPUS of them (default 8), each with SIMULATED_GPU_BYTES of memory.

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "cuda/simulated_gpu.hpp"

namespace {

std::int64_t setting(const char* name, std::int64_t fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoll(text);
}

std::unique_ptr<windlass::cuda::Device> open_simulated(int place) {
  const auto count = static_cast<int>(setting("SIMULATED_GPUS", 8));
  if (count == 0) throw std::runtime_error("no GPU is simulated");
  windlass::testing::SimulatedGpuOptions options{.number = place % count};
  options.memory_bytes = setting("SIMULATED_GPU_BYTES", options.memory_bytes);
  return windlass::testing::make_simulated_gpu(options);
}

}  // namespace

extern "C" const windlass::cuda::Module windlass_cuda_module_v1{windlass::cuda::kKernelsFingerprint, open_simulated};
