#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "backend/cpu/kernel.hpp"

namespace windlass::cpu {

/// Neighbouring kernels through which each thread carries a few of its own samples at a time, so that what one writes
/// is still in cache for the next. A tensor that only the chain uses never exists for the whole batch.
/// A kernel that cannot stream is a chain of its own, and runs once with the whole team.
class Chain {
 public:
  /// Groups `kernels`, and packs the graph's workspace for that order. Returns the chains and the workspace's bytes.
  static std::pair<std::vector<Chain>, std::int64_t> schedule(Graph& graph, std::span<const TensorId> results,
                                                              std::vector<Kernel> kernels, const Team& team);

  const std::vector<Kernel>& kernels() const { return kernels_; }
  std::int64_t scratch_bytes() const { return scratch_.bytes(); }

  /// `whole` has one address per tensor, and `tables` room for as many per thread. If `seconds` is not empty, adds each
  /// kernel's time on the first thread to it.
  void run(Frame whole, std::span<void*> tables, std::span<double> seconds) const;

 private:
  struct Stream {
    TensorId tensor;
    TensorId owner;
    std::int64_t sample_bytes;
    std::size_t first_kernel;  // that touches it
    bool written;              // by that kernel
    std::optional<ScratchLayout::Part<std::byte>> local;
  };

  bool accepts(const Graph& graph, const Kernel& kernel, const Team& team) const;
  void add(const Graph& graph, Kernel kernel, const Team& team);

  /// Moves the streams that nothing else touches to scratch memory, and returns the tensors that still need a place.
  std::vector<TensorId> localise(const Graph& graph, const std::vector<int>& chains_touching, const Team& team);

  void run_samples(const Frame& whole, Range samples, int slot, std::span<void*> table,
                   std::span<double> seconds) const;

  /// What kernel `index` should fetch while it works on the samples `now`, in the order in which it will be needed.
  Prefetcher needed_after(std::size_t index, const Frame& whole, Range now, Range next) const;

  std::vector<Kernel> kernels_;
  std::vector<std::int64_t> scratch_offsets_;
  std::vector<Stream> streams_;
  std::vector<TensorId> whole_;
  std::vector<TensorId> whole_written_;  // owners
  std::int64_t batch_ = 0;
  std::int64_t samples_at_once_ = 0;  // 0 if it does not stream
  ScratchLayout scratch_;
};

}  // namespace windlass::cpu
