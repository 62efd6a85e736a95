#include "train/device_choice.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/find_gpu.hpp"
#include "base/fail.hpp"

namespace windlass {
namespace {

int place_on_host(const Cluster& cluster) {
  const RankInfo& self = cluster.self();
  return static_cast<int>(std::ranges::count_if(cluster.layout().ranks, [&](const RankInfo& other) {
    return other.role == Role::worker && other.host_index == self.host_index && other.rank < self.rank;
  }));
}

/// For each worker, a number that names its GPU as NCCL would, by host and bus; or 0 for none.
std::vector<double> gather_gpus(const Cluster& cluster, const cuda::Device* own) {
  std::vector<double> gpus(cluster.peers().size());
  if (own != nullptr) {
    const char* renamed = std::getenv("NCCL_HOSTID");
    const std::string host = renamed != nullptr ? renamed : std::to_string(cluster.self().host_index);
    gpus[cluster.peers().index()] = static_cast<double>((RandomKey{}.fork(host).fork(own->bus_id()).bits >> 12U) + 1);
  }
  cluster.peers().sum(gpus, "the workers' GPUs");
  return gpus;
}

}  // namespace

std::string DeviceChoice::fallbacks() const {
  auto* on_gpu = dynamic_cast<cuda::CudaBackend*>(backend.get());
  if (on_gpu == nullptr || on_gpu->gpu().fallbacks.empty()) return {};
  return fmt::format("cuDNN has no deterministic engine for some of these layers' work, so slower kernels do it: {}",
                     fmt::join(on_gpu->gpu().fallbacks, ", "));
}

DeviceChoice choose_device(Cluster& cluster, const MachineOptions& options, int threads) {
  const bool asks_for_less = options.precision.value_or(Precision::fp32) != Precision::fp32;
  if (options.device == Device::cpu && asks_for_less) refuse("--precision: the CPU computes in fp32 only");
  cuda::FoundGpu found = options.device == Device::cpu ? cuda::FoundGpu{} : cuda::find_gpu(place_on_host(cluster));
  const std::vector<double> gpus = gather_gpus(cluster, found.device.get());
  if (options.device == Device::cuda && !found.device) refuse("--device cuda: {}", found.why_not);

  DeviceChoice choice;
  const auto lacking = std::ranges::find(gpus, 0);
  if (lacking != gpus.end() && options.device != Device::cuda) {
    if (found.device) found.why_not = fmt::format("worker {} has no GPU", lacking - gpus.begin());
    if (options.device == Device::automatic) {
      choice.notes.push_back(fmt::format("using the CPU{}: {}", asks_for_less ? ", in fp32" : "", found.why_not));
    }
    choice.any_gpu = options.device == Device::cpu && std::ranges::count(gpus, 0) < std::ssize(gpus);
    choice.backend = make_cpu_backend(threads);
    return choice;
  }

  const auto wait = [&cluster](const std::function<bool()>& done, std::string_view what) { cluster.poll(done, what); };
  auto backend = std::make_unique<cuda::CudaBackend>(
      std::move(found.device), cuda::GpuOptions{options.precision.value_or(Precision::tf32), wait});
  const std::set distinct(gpus.begin(), gpus.end());
  if (lacking != gpus.end()) {
    choice.notes.emplace_back("some workers use the CPU, so gradients go through host memory and not NCCL");
  } else if (distinct.size() < gpus.size()) {
    choice.notes.push_back(fmt::format("{} workers share {} GPU{}, so gradients go through host memory and not NCCL",
                                       gpus.size(), distinct.size(), distinct.size() == 1 ? "" : "s"));
  } else {
    choice.own_gpu = &backend->gpu();
  }
  choice.any_gpu = true;
  choice.backend = std::move(backend);
  return choice;
}

}  // namespace windlass
