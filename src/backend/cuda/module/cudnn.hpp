#pragma once

#include <cudnn.h>

#include <map>
#include <optional>

#include "backend/cuda/module/runtime.hpp"

namespace windlass::cuda {

/// Engines are chosen by cuDNN's heuristics and never by timing, so that a rerun takes the same ones.
class Cudnn {
 public:
  explicit Cudnn(cudaStream_t stream);

  std::optional<Routine> prepare(const Convolution& request);
  std::optional<Routine> prepare(const Normalization& request);

 private:
  Owned<cudnnHandle_t, cudnnDestroy> handle_;

  // Deep nets repeat a few shapes, and an engine may take a second to compile.
  std::map<Convolution, std::optional<Routine>> convolutions_;
  std::map<Normalization, std::optional<Routine>> normalizations_;
};

}  // namespace windlass::cuda
