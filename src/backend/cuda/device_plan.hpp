#pragma once

#include <cstdint>
#include <vector>

#include "backend/backend.hpp"
#include "base/range.hpp"

namespace windlass::cuda {

/// A plan as the GPU runs it. Copy nodes see to it that every operand of cuDNN and cuBLASLt is aligned and has the
/// precision's type, and that filters are channels-last. ConvInputGrad has no addend, BatchNorm and its gradient always
/// have a scale and a shift, and results are fp32.
struct DevicePlan {
  Graph graph;
  std::vector<TensorId> results;
  std::int64_t workspace_bytes = 0;
  std::vector<bool> half;                 // by tensor: stored as bf16
  std::int64_t parameter_copy_bytes = 0;  // a bound on the part of the workspace that does not grow with the batch
};

DevicePlan adapt_plan(Plan plan, Precision precision);

/// The floats of an arena that a graph reaches.
std::int64_t arena_count(const Graph& graph, Storage arena);

/// Cuts the gradient arena into stretches that are exchanged as backward finishes them, listed from its end. They
/// shrink towards the front, since nothing can hide the last exchange. The cuts depend on no plan, so all ranks agree.
std::vector<Range> gradient_buckets(std::int64_t weight_count, std::int64_t smallest);

/// How many of the plan's nodes must have run before the gradients from the bucket on are final, and the weights
/// there are not read again.
std::size_t nodes_before(const DevicePlan& plan, Range bucket);

}  // namespace windlass::cuda
