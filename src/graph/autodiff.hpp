#pragma once

#include <span>

#include "graph/graph.hpp"

namespace windlass {

/// Appends the backward pass, and one feed per loss for its scale. Each trained parameter's gradient, zero if no loss
/// depends on it, ends in a Copy to the gradient arena. Nodes that turn out to be unused are left for pruning.
void differentiate(Graph& graph, std::span<const TensorId> losses, const ParameterTable& parameters);

}  // namespace windlass
