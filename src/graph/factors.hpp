#pragma once

// A dense layer's weight gradient is left^T right, where both factors have a row per sample: the gradient of the
// layer's output and its input. They can be far smaller than the gradient, and travel in its place.

#include <cstdint>
#include <vector>

#include "base/range.hpp"
#include "graph/plan.hpp"

namespace windlass {

/// Whether a node of a placed graph is such a product, and all of its weights' gradient, and nothing after it reads
/// those weights.
bool is_final_outer_product(const Graph& graph, const Node& node);

/// Makes a training plan give the factors instead of the gradient at this offset of the arena, as two more results.
/// They are complete by the time that gradient would have been.
void give_factors(Plan& plan, std::int64_t offset);

/// A plan with the feeds left [batch, height] and right [batch, width], which computes `rows` of left^T right. Row 0
/// belongs at `offset` of the gradient arena.
Plan plan_factor_product(std::int64_t batch, std::int64_t height, std::int64_t width, Range rows, std::int64_t offset);

}  // namespace windlass
