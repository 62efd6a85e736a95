#pragma once

#include <cudnn.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "backend/cuda/module/runtime.hpp"

namespace windlass::cuda {

/// Engines are chosen by cuDNN's heuristics and never by timing, so that a rerun takes the same ones.
class Cudnn {
 public:
  explicit Cudnn(cudaStream_t stream);

  /// Needs no GPU: it answers for one whose properties are given in cuDNN's JSON, with routines that are empty.
  explicit Cudnn(std::string_view properties) : described_(properties.begin(), properties.end()) {}

  std::optional<Routine> prepare(const Convolution& request);
  std::optional<Routine> prepare(const Normalization& request);

 private:
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::vector<std::uint8_t> described_;

  // Deep nets repeat a few shapes, and an engine may take a second to compile.
  std::map<Convolution, std::optional<Routine>> convolutions_;
  std::map<Normalization, std::optional<Routine>> normalizations_;
};

}  // namespace windlass::cuda
