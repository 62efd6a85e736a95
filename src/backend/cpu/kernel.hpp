#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/cpu/prefetcher.hpp"
#include "backend/cpu/team.hpp"
#include "base/gradient_sink.hpp"
#include "graph/graph.hpp"

namespace windlass::cpu {

/// What one call of a kernel works on.
struct Frame {
  std::span<void* const> tensors;  // a streamed tensor starts at the call's first sample
  std::byte* scratch;              // the kernel's own, from `begin` to `end`
  Team team;
  std::int64_t samples = 0;  // 0 for a kernel that streams nothing
  GradientSink* sink = nullptr;
  Prefetcher* ahead = nullptr;  // for a kernel that `prefetches`, when its team is one thread
  const std::function<void(std::span<float>)>* sum_over_workers = nullptr;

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

/// Work that is ready to run: everything that depends only on shapes was settled when it was built.
///
/// A kernel that can work on a few samples at a time names the tensors that it reads and writes sample by sample. Its
/// `run` may then be called many times, from several threads at once, each a team of one.
struct Kernel {
  std::string name;
  std::function<void(const Frame&)> run;
  std::int64_t scratch_bytes = 0;
  std::vector<TensorId> streamed;
  std::vector<TensorId> whole;              // the other tensors that it touches
  std::int64_t samples_at_once = 1;         // what it needs to be efficient; 0 if it must have the whole batch and team
  bool prefetches = false;                  // it passes Frame::ahead to the micro-kernel
  std::function<void(const Frame&)> begin;  // optional: once before all runs, with the whole team
  std::function<void(const Frame&)> end;    // and once after them
  std::span<const Node> nodes;              // those whose work it does, or shares in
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

/// Whether giving each thread its own samples keeps all of them about equally busy.
inline bool divides_well(std::int64_t batch, const Team& team) {
  return batch % team.size() == 0 || batch >= 8 * team.size();
}

// One builder per family of ops.
Kernel elementwise_kernel(const Site& site);               // Unary, UnaryGrad, Binary, Blend, Sum, and all copies
Kernel indexing_kernel(const Site& site);                  // Gather, ScatterAdd, TopK
Kernel lrn_kernel(const Site& site);                       // Lrn, LrnGrad
Kernel pooling_kernel(const Site& site);                   // Pool, PoolGrad
std::vector<Kernel> batch_norm_kernels(const Site& site);  // BatchNorm, BatchNormGrad
Kernel per_sample_kernel(const Site& site);                // Dropout, Preprocess
Kernel classify_kernel(const Site& site);                  // Softmax, CrossEntropy, CrossEntropyGrad, TopKHits
Kernel group_norm_kernel(const Site& site);                // GroupNorm, GroupNormGrad
Kernel resample_kernel(const Site& site);
Kernel onednn_kernel(const Site& site);  // the convolutions, MatMul, sigmoid and tanh

/// Each channel's sum over a channels-last tensor: a convolution's bias gradient.
Kernel channel_sums_kernel(const Graph& graph, TensorId x, TensorId sums, const Team& team);

/// Completes `kernel` with a driver's `run` and, if it has them, `begin` and `end`.
template <typename Driver>
Kernel driven_by(const std::shared_ptr<const Driver>& driver, Kernel kernel) {
  if constexpr (requires { &Driver::begin; }) kernel.begin = std::bind_front(&Driver::begin, driver);
  kernel.run = std::bind_front(&Driver::run, driver);
  if constexpr (requires { &Driver::end; }) kernel.end = std::bind_front(&Driver::end, driver);
  return kernel;
}

/// y = a + b, which may be the same memory.
void add_arrays(const Team& team, const float* a, const float* b, float* y, std::int64_t count);

inline void clear_copies(const Frame& frame, const ScratchLayout::Part<float>& part, int copies) {
  frame.team.split(copies * part.stride / std::int64_t{sizeof(float)}, kElementsPerThread,
                   [&](Range own, int) { std::fill_n(part.in(frame) + own.begin, own.size(), 0.0F); });
}

/// Adds the other copies of a scratch array to the first, in order, and returns that.
inline float* add_copies(const Frame& frame, const ScratchLayout::Part<float>& part, int copies, std::int64_t count) {
  frame.team.split(copies > 1 ? count : 0, kElementsPerThread / copies, [&](Range own, int slot) {
    float* sums = part.in(frame) + own.begin;
    for (int copy = 1; copy < copies; ++copy)
      add_arrays(Team::alone(slot), sums, part.in(frame, copy) + own.begin, sums, own.size());
  });
  return part.in(frame);
}

}  // namespace windlass::cpu
