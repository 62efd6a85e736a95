#include "backend/cuda/find_gpu.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <stdexcept>

namespace windlass::cuda {

FoundGpu open_gpu(const std::filesystem::path& module_file, int place) {
  void* library = dlopen(module_file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {.why_not = fmt::format("the CUDA module did not load: {}", dlerror())};
  const auto* module = static_cast<const Module*>(dlsym(library, kModuleSymbol));
  if (module == nullptr || module->fingerprint != kKernelsFingerprint) {
    return {.why_not = fmt::format("{} is not the CUDA module of this build of Windlass", module_file.string())};
  }
  try {
    return {module->open(place)};
  } catch (const std::runtime_error& error) {
    return {.why_not = error.what()};
  }
}

FoundGpu find_gpu(int place) {
  if (const char* chosen = std::getenv("WINDLASS_CUDA_MODULE"); chosen != nullptr && *chosen != '\0') {
    return open_gpu(chosen, place);
  }
  // Loading NVIDIA's libraries takes long, and a gigabyte of address space.
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    return {.why_not = "this host has no NVIDIA driver (libcuda.so.1)"};
  }
  const auto file =
      std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/libwindlass_cuda.so";
  if (!std::filesystem::exists(file)) {
    return {.why_not = fmt::format("this build has no CUDA module ({}): see docs/gpu.md", file.string())};
  }
  return open_gpu(file, place);
}

}  // namespace windlass::cuda
