#pragma once

// Turns each node into the launches that compute it.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "backend/cuda/device_plan.hpp"
#include "backend/cuda/gpu.hpp"

namespace windlass::cuda {

/// Where everything is while one node is queued.
struct Frame {
  Device& device;
  const Node& node;
  std::span<const Array> tensors;
  std::byte* scratch;  // holds nothing from one node to the next

  /// Empty for one that is left out.
  Array input(std::size_t i) const { return node.input(i) == kAbsent ? Array{} : tensors[node.input(i)]; }
  Array output(std::size_t i = 0) const { return node.output(i) == kAbsent ? Array{} : tensors[node.output(i)]; }

  void launch(const Kernel& kernel) const { device.launch(Stream::compute, kernel); }
};

template <typename T>
T* data_of(Array array) {
  return static_cast<T*>(array.data);
}

using Launches = std::function<void(const Frame&)>;

template <typename Body>
void reduce(Device& device, const Body& body, const ReductionShape& shape, std::byte* partials) {
  const Reduce<Body> first{body, shape, reinterpret_cast<Pair*>(partials)};
  device.launch(Stream::compute, first);
  if (shape.parts > 1) device.launch(Stream::compute, first.second_pass());
}

/// A reduction with its place in a node's scratch memory.
class Reduction {
 public:
  Reduction(Packing& scratch, const ReductionShape& shape)
      : shape_(shape), partials_(scratch.add(shape.partial_count() * static_cast<std::int64_t>(sizeof(Pair)))) {}

  template <typename Body>
  void operator()(const Frame& frame, const Body& body) const {
    reduce(frame.device, body, shape_, frame.scratch + partials_);
  }

 private:
  ReductionShape shape_;
  std::int64_t partials_;
};

/// What a node is lowered from, and the scratch memory that it has reserved.
struct Site {
  Gpu& gpu;
  const DevicePlan& plan;
  const Node& node;
  Packing scratch;

  const Tensor& input(std::size_t i) const { return plan.graph[node.input(i)]; }
  const Tensor& output(std::size_t i = 0) const { return plan.graph[node.output(i)]; }
  bool has_input(std::size_t i) const { return node.input(i) != kAbsent; }
};

Launches lower(Site& site);

// The ops that go to a library where it can take them.
Launches lower(Site& site, const op::Conv& conv);
Launches lower(Site& site, const op::ConvInputGrad& grad);
Launches lower(Site& site, const op::ConvWeightGrad& grad);
Launches lower(Site& site, const op::MatMul& matmul);
Launches lower(Site& site, const op::BatchNorm& norm);
Launches lower(Site& site, const op::BatchNormGrad& grad);

/// Sums input `input`, over the axes on which `y` has extent 1, into output `output`.
Launches lower_sum(Site& site, std::size_t input, std::size_t output, const Tensor& y);

}  // namespace windlass::cuda
