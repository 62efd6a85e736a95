#pragma once

// A Device that runs on the CPU, so that everything on the host's side of the module, and the bodies of our kernels,
// are tested without a GPU. It says nothing about the module itself.

#include <cstdint>
#include <functional>
#include <memory>
#include <variant>

#include "backend/cuda/device.hpp"

namespace windlass::testing {

/// What the host has asked of a simulated GPU so far.
struct GpuCalls {
  std::int64_t graph_launches = 0;
  std::int64_t direct_launches = 0;  // kernels and library calls outside any graph
  std::int64_t uploaded_bytes = 0;
  std::int64_t library_calls = 0;  // that have run, in a graph or not
};

using CudnnRequest = std::variant<cuda::Convolution, cuda::Normalization>;

struct SimulatedGpuOptions {
  enum class Libraries : std::uint8_t {
    all,       // take every request
    unfused,   // decline biases, addends and ReLUs
    matrices,  // also decline all of cuDNN's work
  };
  Libraries libraries = Libraries::all;
  std::int64_t memory_bytes = std::int64_t{1} << 32;
  int number = 0;  // gives it its bus id
  GpuCalls* calls = nullptr;
  std::function<bool(const CudnnRequest&)> cudnn_takes;  // if set, it may decline a request too
};

/// It is as unkind as CUDA allows: fresh memory holds NaN, nothing runs until the host waits for it, streams overtake
/// each other wherever nothing forbids it, and threads run last to first. Breaking a rule of Device throws.
std::unique_ptr<cuda::Device> make_simulated_gpu(const SimulatedGpuOptions& options = {});

/// Runs a kernel at once, on host memory, with the GPU's launch shape.
void run_on_host(const cuda::Kernel& kernel);

}  // namespace windlass::testing
