#pragma once

#include <memory>
#include <string>

#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/find_gpu.hpp"

namespace windlass::testing {

/// The GPU that a test's parameter names: "cuda..." for the real one, else a simulated one. The name may go on with
/// "unfused" or "no_cudnn" for what the simulated libraries decline.
cuda::FoundGpu find_test_gpu(const std::string& name);

/// With the precision that the name has in it, or fp32; buckets of a few floats; and waits that throw after a minute.
cuda::GpuOptions test_gpu_options(const std::string& name = {});

}  // namespace windlass::testing
