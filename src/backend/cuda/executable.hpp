#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "backend/cuda/lowering.hpp"

namespace windlass::cuda {

/// The device memory that a plan runs on, apart from its workspace.
struct Addresses {
  std::vector<std::byte*> feeds;  // each aligned
  float* weights = nullptr;
  float* gradients = nullptr;
  float* buffers = nullptr;
};

/// A plan with its engines chosen, ready to be queued on any feeds and arenas.
class Executable {
 public:
  Executable(Gpu& gpu, Plan plan);

  const DevicePlan& plan() const { return plan_; }

  /// What `load` would allocate.
  MemoryNeed need() const;

  /// Takes the workspace and uploads the constants.
  void load();

  /// Every tensor's place, by its id.
  std::vector<Array> locate(const Addresses& addresses) const;

  /// Queues the nodes [begin, end) on the compute stream.
  void queue(std::span<const Array> tensors, std::size_t begin, std::size_t end) const;

  /// Queues copies of the results, one after another, to pinned memory.
  void queue_results(std::span<const Array> tensors, float* to) const;
  std::int64_t result_count() const;

 private:
  Gpu& gpu_;
  DevicePlan plan_;
  std::vector<Launches> launches_;  // by node
  std::int64_t scratch_bytes_ = 0;
  Packing constant_layout_;
  std::map<const std::vector<float>*, std::int64_t> constant_offsets_;
  Memory constants_;
  Memory workspace_;  // followed by the scratch memory
};

}  // namespace windlass::cuda
