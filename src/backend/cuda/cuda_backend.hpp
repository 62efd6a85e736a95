#pragma once

#include <memory>
#include <string>
#include <utility>

#include "backend/backend.hpp"
#include "backend/cuda/gpu.hpp"

namespace windlass::cuda {

/// Runs plans on a GPU for arenas that live on the host, through pinned staging. A training plan is split into one
/// graph for each bucket of gradients, so that a bucket is handed over while backward goes on. To keep the arenas on
/// the GPU, see ResidentTraining.
class CudaBackend final : public Backend {
 public:
  CudaBackend(std::unique_ptr<Device> device, GpuOptions options) : gpu_(std::move(device), std::move(options)) {}

  std::string description() const override;
  Precision precision() const override { return gpu_.options().precision; }
  std::unique_ptr<Program> compile(Plan plan) override;

  Gpu& gpu() { return gpu_; }

 private:
  Gpu gpu_;
};

}  // namespace windlass::cuda
