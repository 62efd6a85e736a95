#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/net.hpp"

namespace windlass::onnx {

/// A model's graph at the batch size for which it was lowered. Its feeds are the inputs, each with the batch first.
/// Its Dropout nodes need not have the batch first, and its Blend nodes lack their unbiasing factor.
struct Draft {
  Graph graph;
  std::int64_t batch = 1;
  bool baked = false;  // the file fixes that size, so other numbers that equal it may or may not mean the batch
  std::vector<TensorId> outputs;
};

/// Those that its outputs need, in order.
std::vector<const Node*> live_nodes(const Draft& draft);

/// Whether a constant, taken as [before, batch, after], is the same for each sample.
bool repeats_for_each_sample(const Tensor& constant, std::int64_t batch, std::int64_t after);

/// Appends to `net` what the draft's outputs need, at the net's batch size, from `inputs` in place of the feeds.
/// Returns the outputs with the batch as their first axis, or kAbsent for one that is the same for all samples.
///
/// It follows the batch through every op, and refuses one that lets a sample see another: that would give another
/// answer on another number of workers. BatchNorm is the one exception.
std::vector<TensorId> rebatch(const Draft& draft, std::span<const TensorId> inputs, Net& net);

}  // namespace windlass::onnx
