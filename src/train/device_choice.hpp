#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "cluster/cluster.hpp"
#include "train/options.hpp"

namespace windlass {

namespace cuda {
class Gpu;
}

/// What one worker computes on.
struct DeviceChoice {
  std::unique_ptr<Backend> backend;
  cuda::Gpu* own_gpu = nullptr;    // the back end's, if every worker has a GPU to itself
  bool any_gpu = false;            // on any worker
  std::vector<std::string> notes;  // why, wherever that is not what was asked or hoped for

  /// For people, once the nets are compiled: where slower kernels stand in for a library. Empty if nowhere.
  std::string fallbacks() const;
};

/// Collective over the workers. Each takes the GPU of its place among its host's workers. With `--device auto` they use
/// GPUs only if all have one, so that they compute alike.
DeviceChoice choose_device(Cluster& cluster, const MachineOptions& options, int threads);

}  // namespace windlass
