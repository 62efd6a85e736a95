#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "backend/cuda/device.hpp"

namespace windlass::cuda {

inline void check(cudaError_t status, const char* doing) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA, ") + doing + ": " + cudaGetErrorString(status));
}

/// Owns a handle of one of NVIDIA's libraries.
template <typename Handle, auto kDestroy>
class Owned {
 public:
  Owned() = default;
  ~Owned() {
    if (handle_ != nullptr) kDestroy(handle_);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  Handle get() const { return handle_; }

  /// For the call that creates it.
  Handle* out() { return &handle_; }

 private:
  Handle handle_ = nullptr;
};

void launch_kernel(cudaStream_t stream, const Kernel& kernel);

/// Whether our kernels were compiled for the current GPU, or can be.
cudaError_t probe_kernels();

std::unique_ptr<Communicator> join_nccl(const Communicator::Id& id, int index, int size, cudaStream_t stream);
Communicator::Id make_nccl_id();

}  // namespace windlass::cuda
