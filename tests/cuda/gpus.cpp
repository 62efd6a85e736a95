#include "cuda/gpus.hpp"

#include <chrono>
#include <stdexcept>
#include <thread>

#include "cuda/simulated_gpu.hpp"

namespace windlass::testing {
namespace {

bool has(const std::string& name, const char* word) { return name.find(word) != std::string::npos; }

void wait_a_minute(const std::function<bool()>& done, std::string_view what) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("no end to " + std::string(what));
    std::this_thread::yield();
  }
}

}  // namespace

cuda::FoundGpu find_test_gpu(const std::string& name) {
  if (name.starts_with("cuda")) return cuda::find_gpu(0);
  using enum SimulatedGpuOptions::Libraries;
  return {make_simulated_gpu({has(name, "unfused") ? unfused : has(name, "no_cudnn") ? matrices : all})};
}

cuda::GpuOptions test_gpu_options(const std::string& name) {
  using enum Precision;
  return {has(name, "bf16") ? bf16 : has(name, "tf32") ? tf32 : fp32, wait_a_minute, 16};
}

}  // namespace windlass::testing
