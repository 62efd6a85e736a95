#pragma once

#include <span>

#include "graph/graph.hpp"

namespace windlass {

/// Saves passes over memory in a forward graph. A ReLU joins the convolution, matrix product or BatchNorm before it,
/// and a BatchNorm also takes in a following per-channel scale and shift and a residual add. `kept` tensors survive.
void fuse(Graph& graph, std::span<const TensorId> kept);

}  // namespace windlass
