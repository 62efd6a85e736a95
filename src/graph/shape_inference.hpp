#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace windlass {

/// The shapes and types of a node's outputs. Refuses inputs that do not fit its op.
std::vector<Tensor> infer_outputs(const Graph& graph, const Node& node);

/// A row-major tensor seen as [outer, extent, inner] around one axis.
struct AroundAxis {
  std::int64_t outer = 1;
  std::int64_t extent = 1;
  std::int64_t inner = 1;
};

AroundAxis around_axis(const Shape& shape, int axis);

}  // namespace windlass
