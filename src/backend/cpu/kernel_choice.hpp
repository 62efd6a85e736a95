#pragma once

#include <optional>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/kernel.hpp"

namespace windlass::cpu {

/// Kernels that, run in order, do the work of the graph's nodes. A node may take several, and one may do two nodes.
std::vector<Kernel> choose_kernels(const Graph& graph, const Team& team, std::optional<ConvolutionMethod> preferred);

}  // namespace windlass::cpu
