#pragma once

#include <cublasLt.h>

#include <optional>

#include "backend/cuda/module/runtime.hpp"

namespace windlass::cuda {

/// cuBLASLt gives the same bits on every run as long as one stream uses it, with scratch memory that we supply.
class Cublas {
 public:
  explicit Cublas(cudaStream_t stream);

  std::optional<Routine> prepare(const MatrixProduct& request);

 private:
  cudaStream_t stream_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

}  // namespace windlass::cuda
