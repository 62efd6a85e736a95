#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace windlass {

/// Every workspace tensor starts at a multiple of this many bytes.
inline constexpr std::int64_t kWorkspaceAlignment = 256;

/// Gives every computed tensor its memory and returns the workspace's size in bytes. Removes Reshape nodes, lets
/// gradients be computed straight into their arena, and shares memory between tensors that are not live together.
///
/// A node's output may take over the memory of an input of the same shape and layout that it reads for the last time:
/// any input of Unary, UnaryGrad and Binary; Dropout's x; ConvInputGrad's addend; BatchNormGrad's dy, for daddend.
std::int64_t place_tensors(Graph& graph, std::span<const TensorId> results);

/// The steps of running the nodes one by one, then reading the results.
std::vector<std::vector<TensorId>> one_step_per_node(const Graph& graph, std::span<const TensorId> results);

/// Lays the workspace of a placed graph out anew, for a back end that runs several nodes at once. `steps` lists the
/// tensors that each step touches; a tensor in no step gets no memory. Returns the workspace's size in bytes.
std::int64_t pack_workspace(Graph& graph, std::span<const std::vector<TensorId>> steps);

}  // namespace windlass
