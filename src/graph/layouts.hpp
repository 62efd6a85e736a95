#pragma once

#include <span>

#include "graph/graph.hpp"

namespace windlass {

/// Whether the tensor's elements lie as `layout` says. With one channel or one place, both layouts are the same.
bool lies_as(const Tensor& tensor, Layout layout);

/// Gives every computed tensor a layout, and inserts a Copy wherever an op needs the other one:
/// - convolution, pooling, BatchNorm, Lrn and their gradients have channels-last activations and plain weights;
/// - Unary, UnaryGrad, Binary, Sum, Copy, Concat and Slice take any mix of layouts;
/// - Dropout keeps its input's layout, Preprocess turns a plain input into either, and Transpose does the reverse;
/// - everything else is plain, as are `results`, which are replaced by copies where needed.
void assign_layouts(Graph& graph, std::span<TensorId> results);

}  // namespace windlass
