#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace windlass {

/// One term of an op::Resample: along its axis, y[to] gains weight * x[from].
struct Tap {
  std::int64_t to = 0;
  std::int64_t from = 0;
  float weight = 1;
};

/// Refuses an extent whose places a float cannot hold.
void check_resampled_extent(std::int64_t extent);

/// Appends an op::Resample with its tables. There is at least one tap, and they may come in any order.
TensorId resample(Graph& graph, TensorId x, int axis, std::int64_t extent, std::vector<Tap> taps,
                  const std::string& name);

/// The taps of a Resample node with their ends swapped: those of its gradient.
std::vector<Tap> reversed_taps(const Graph& graph, const Node& node);

}  // namespace windlass
