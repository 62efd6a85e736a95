#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "backend/cuda/device.hpp"

namespace windlass::cuda {

struct FoundGpu {
  std::unique_ptr<Device> device;
  std::string why_not;  // if there is none
};

/// Opens visible GPU number `place`, counting round. The module is the file in WINDLASS_CUDA_MODULE, or else
/// lib/libwindlass_cuda.so beside the program's folder. That one is not loaded unless NVIDIA's driver is installed.
FoundGpu find_gpu(int place);

/// The same through this module, which stays loaded.
FoundGpu open_gpu(const std::filesystem::path& module_file, int place);

}  // namespace windlass::cuda
