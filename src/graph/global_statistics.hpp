#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.hpp"

namespace windlass {

/// Makes each BatchNorm take its statistics over the `total` samples that all workers run together, of which this
/// graph has `own`. Apply it before planning. Runs then need RunArguments::sum_over_workers, and all workers get the
/// running statistics of one BatchNorm over all those samples.
void use_global_statistics(Graph& graph, std::int64_t own, std::int64_t total);

/// The lengths of the sums over the workers that one run of a planned graph makes, in order. They do not depend on the
/// batch, so a worker without samples can take them from a plan for one sample, and join each sum with zeros.
std::vector<std::int64_t> worker_sum_lengths(const Graph& planned);

}  // namespace windlass
