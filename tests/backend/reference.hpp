#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace windlass::testing {

using Values = std::vector<double>;

/// The slow, obvious meaning of a forward graph: double precision, row-major, one node at a time, nothing fused.
/// `values` has one entry per tensor; those of feeds and parameters must be filled in.
std::vector<Values> evaluate(const Graph& graph, std::vector<Values> values);

}  // namespace windlass::testing
