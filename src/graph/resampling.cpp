#include "graph/resampling.hpp"

#include <algorithm>
#include <numeric>

#include "base/fail.hpp"

namespace windlass {

void check_resampled_extent(std::int64_t extent) {
  constexpr std::int64_t kMost = 1 << 24;
  if (extent < 0 || extent > kMost) refuse("an axis of {} places cannot be indexed; the limit is {}", extent, kMost);
}

TensorId resample(Graph& graph, TensorId x, int axis, std::int64_t extent, std::vector<Tap> taps,
                  const std::string& name) {
  check_resampled_extent(std::max({extent, graph[x].shape.at(axis), std::ssize(taps)}));
  std::ranges::stable_sort(taps, {}, &Tap::to);
  std::vector<float> starts(extent + 1);
  std::vector<float> places;
  std::vector<float> weights;
  for (const Tap& tap : taps) {
    ++starts.at(tap.to + 1);
    places.push_back(static_cast<float>(tap.from));
    weights.push_back(tap.weight);
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const auto table = [&](const std::vector<float>& values) { return graph.constant({std::ssize(values)}, values); };
  return graph.apply(op::Resample{axis}, {x, table(starts), table(places), table(weights)}, name);
}

std::vector<Tap> reversed_taps(const Graph& graph, const Node& node) {
  const auto& starts = *graph[node.input(1)].values;
  const auto& places = *graph[node.input(2)].values;
  std::vector<Tap> taps;
  for (std::int64_t to = 0; to + 1 < std::ssize(starts); ++to) {
    for (auto i = static_cast<std::size_t>(starts[to]); i < static_cast<std::size_t>(starts[to + 1]); ++i) {
      taps.push_back({static_cast<std::int64_t>(places[i]), to, graph[node.input(3)].values->at(i)});
    }
  }
  return taps;
}

}  // namespace windlass
