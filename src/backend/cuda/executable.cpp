#include "backend/cuda/executable.hpp"

#include <algorithm>
#include <utility>

namespace windlass::cuda {

Executable::Executable(Gpu& gpu, Plan plan) : gpu_(gpu), plan_(adapt_plan(std::move(plan), gpu.options().precision)) {
  for (const Node& node : plan_.graph.nodes) {
    Site site{gpu, plan_, node};
    launches_.push_back(lower(site));
    scratch_bytes_ = std::max(scratch_bytes_, site.scratch.bytes());
  }
  for (const Tensor& tensor : plan_.graph.tensors) {
    if (tensor.storage == Storage::constant && !constant_offsets_.contains(tensor.values.get())) {
      constant_offsets_[tensor.values.get()] = constant_layout_.add(tensor.bytes());
    }
  }
}

MemoryNeed Executable::need() const {
  const Graph& graph = plan_.graph;
  const bool batched = !graph.feeds.empty() && graph[graph.feeds[0]].rank() > 0;
  MemoryNeed need{.fixed = constant_layout_.bytes(), .batch = batched ? graph[graph.feeds[0]].shape[0] : 1};
  if (gpu_.workspace.cost_of(plan_.workspace_bytes + scratch_bytes_) > 0) {
    const std::int64_t copies = std::min(plan_.parameter_copy_bytes, plan_.workspace_bytes);
    need.fixed += copies;
    need.for_batch = plan_.workspace_bytes - copies + scratch_bytes_;
  }
  return need;
}

void Executable::load() {
  workspace_ = gpu_.at_least(gpu_.workspace, plan_.workspace_bytes + scratch_bytes_);
  constants_ = gpu_.allocate(constant_layout_.bytes());
  std::vector<std::byte> packed(constant_layout_.bytes());
  for (const auto& [values, offset] : constant_offsets_)
    std::ranges::copy(std::as_bytes(std::span(*values)), &packed[offset]);
  gpu_.upload(constants_.get(), packed);
}

std::vector<Array> Executable::locate(const Addresses& addresses) const {
  const auto address_of = [&](const Tensor& tensor) -> void* {
    switch (tensor.storage) {
      case Storage::workspace:
        return workspace_.get() + tensor.offset;
      case Storage::feed:
        return addresses.feeds.at(tensor.offset);
      case Storage::constant:
        return constants_.get() + constant_offsets_.at(tensor.values.get());
      case Storage::weights:
        return addresses.weights + tensor.offset;
      case Storage::gradients:
        return addresses.gradients + tensor.offset;
      case Storage::buffers:
        return addresses.buffers + tensor.offset;
    }
    return nullptr;
  };
  std::vector<Array> tensors;
  tensors.reserve(plan_.graph.tensors.size());
  for (const Tensor& tensor : plan_.graph.tensors) tensors.push_back({address_of(tensor), plan_.half[tensors.size()]});
  return tensors;
}

void Executable::queue(std::span<const Array> tensors, std::size_t begin, std::size_t end) const {
  for (std::size_t i = begin; i < end; ++i) {
    launches_[i]({gpu_.device(), plan_.graph.nodes[i], tensors, workspace_.get() + plan_.workspace_bytes});
  }
}

void Executable::queue_results(std::span<const Array> tensors, float* to) const {
  for (const TensorId id : plan_.results) {
    gpu_.device().copy(Stream::compute, to, tensors[id].data, plan_.graph[id].bytes());
    to += plan_.graph[id].count();
  }
}

std::int64_t Executable::result_count() const {
  std::int64_t count = 0;
  for (const TensorId id : plan_.results) count += plan_.graph[id].count();
  return count;
}

}  // namespace windlass::cuda
