#include "train/step_profile.hpp"

#include <algorithm>

#include "train/factored_layers.hpp"

namespace windlass {
namespace {

constexpr int kParts = 20;
constexpr double kFlopsForAnElement = 8;  // about what reading or writing one costs

double work_of(const Graph& graph, const Node& node) {
  double work = flops(graph, node);
  for (const TensorId id : node.tensors()) work += kFlopsForAnElement * static_cast<double>(graph[id].count());
  return work;
}

}  // namespace

StepProfile profile_step(const Plan& plan, std::int64_t rows, std::int64_t micro_batches, std::int64_t weights) {
  std::vector<double> done;  // after each node
  done.reserve(plan.graph.nodes.size());
  double work = 0;
  for (const Node& node : plan.graph.nodes) done.push_back(work += work_of(plan.graph, node));

  StepProfile profile{.weights = weights};
  for (int part = 1; part <= kParts; ++part) {
    const double left = work * static_cast<double>(micro_batches * (kParts - part)) / kParts;
    const auto nodes = std::ranges::upper_bound(done, work - left) - done.begin();
    profile.finished_from.push_back(nodes == 0 ? weights : plan.finished_from[nodes - 1]);
  }
  for (const FactoredMatrix& matrix : factorable_matrices(plan, rows)) {
    const auto product = static_cast<double>(2 * rows * matrix.height * matrix.width);
    profile.dense_layers.push_back(
        {matrix.offset, matrix.height, matrix.width, largest_factored_batch(matrix), product / work});
  }
  return profile;
}

}  // namespace windlass
