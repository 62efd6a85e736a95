#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "backend/cpu/team.hpp"
#include "graph/graph.hpp"

namespace windlass::cpu {

/// Where everything is during one run.
struct Frame {
  std::span<void* const> tensors;
  std::byte* scratch = nullptr;  // page-aligned; holds nothing from one kernel to the next

  /// Null for kAbsent.
  template <typename T = float>
  T* at(TensorId id) const {
    return id == kAbsent ? nullptr : static_cast<T*>(tensors[id]);
  }
};

/// Hands out parts of a kernel's scratch memory while the kernel is built.
class ScratchLayout {
 public:
  /// One or more equal arrays, such as one per thread. Each starts on a cache line of its own.
  template <typename T>
  struct Part {
    std::int64_t offset = 0;
    std::int64_t stride = 0;

    T* in(const Frame& frame, int copy = 0) const {
      return reinterpret_cast<T*>(frame.scratch + offset + copy * stride);
    }
  };

  template <typename T = float>
  Part<T> reserve(std::int64_t count, int copies = 1) {
    const Part<T> part{bytes_, round_up<std::int64_t>(count * sizeof(T), 64)};
    bytes_ += part.stride * copies;
    return part;
  }

  std::int64_t bytes() const { return bytes_; }

 private:
  std::int64_t bytes_ = 0;
};

/// One node, ready to run. Everything that depends only on shapes is settled when it is built.
struct Kernel {
  std::string name;
  std::function<void(const Frame&)> run;
  std::int64_t scratch_bytes = 0;
};

/// What a kernel is built from. The graph and the node outlive the kernel.
struct Site {
  const Graph& graph;
  const Node& node;
  Team team;

  const Tensor& input(std::size_t i) const { return graph[node.input(i)]; }
  const Tensor& output(std::size_t i = 0) const { return graph[node.output(i)]; }

  template <typename Op>
  const Op& op() const {
    return std::get<Op>(node.op);
  }
};

/// The best kernel for a node.
Kernel choose_kernel(const Site& site);

// One builder per family of ops.
Kernel elementwise_kernel(const Site& site);  // Unary, UnaryGrad, Binary, Blend, Copy, Slice, Concat, Sum
Kernel pooling_kernel(const Site& site);      // Pool, PoolGrad
Kernel batch_norm_kernel(const Site& site);   // BatchNorm, BatchNormGrad
Kernel per_sample_kernel(const Site& site);   // Dropout, Preprocess
Kernel classify_kernel(const Site& site);     // Softmax, CrossEntropy, CrossEntropyGrad, TopKHits
Kernel onednn_kernel(const Site& site);       // the convolutions, MatMul, sigmoid and tanh

/// y = a + b, which may be the same memory.
void add_arrays(const Team& team, const float* a, const float* b, float* y, std::int64_t count);

}  // namespace windlass::cpu
