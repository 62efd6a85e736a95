#include "train/factored_layers.hpp"

#include <algorithm>
#include <array>

#include "backend/cpu/cpu_backend.hpp"
#include "graph/factors.hpp"
#include "train/net_runner.hpp"

namespace windlass {

std::vector<FactoredMatrix> factorable_matrices(const Plan& plan, std::int64_t rows) {
  std::vector<FactoredMatrix> matrices;
  const Graph& graph = plan.graph;
  for (const Node& node : graph.nodes) {
    if (!is_final_outer_product(graph, node) || graph[node.input(0)].shape[0] != rows) continue;
    const Tensor& gradient = graph[node.output(0)];
    const FactoredMatrix matrix{gradient.offset, gradient.shape[0], gradient.shape[1]};
    if (matrix.width >= 16 && std::max(matrix.height, matrix.width) <= kWidestDenseLayer) matrices.push_back(matrix);
  }
  std::ranges::sort(matrices, std::greater(), &FactoredMatrix::offset);
  return matrices;
}

// A host receives all factors but its own; or the gradient and the weights, each but for its own share.
std::int64_t largest_factored_batch(const FactoredMatrix& matrix) {
  return std::min<std::int64_t>(kMostThinRows, (matrix.range().size() - 1) / (matrix.height + matrix.width));
}

// A layer whose rows are parameters, and not samples, has as many at both batches.
std::vector<FactoredMatrix> choose_factored(const NetRunner& runner, std::int64_t global_batch, std::int64_t share) {
  auto chosen = factorable_matrices(runner.plan(global_batch), global_batch);
  const auto of_share = factorable_matrices(runner.plan(share), share);
  std::erase_if(chosen, [&](const FactoredMatrix& matrix) {
    return global_batch > largest_factored_batch(matrix) ||
           std::ranges::count(of_share, matrix.offset, &FactoredMatrix::offset) == 0;
  });
  return chosen;
}

FactoredLayers::FactoredLayers(const WireSettings& wire, FactorTable& table, Backend& backend,
                               std::span<float> gradients)
    : wire_(wire), table_(table) {
  for (std::size_t i = 0; i < wire.factored.size(); ++i) {
    const auto [offset, height, width] = wire.factored[i];
    const Range rows = table.rows_to_update(i);
    products_.push_back(
        rows.empty() ? nullptr : backend.compile(plan_factor_product(wire.global_batch, height, width, rows, offset)));
  }
  table.set_multiply([this, gradients](std::size_t matrix, const FactorTable::Factors& all, GradientSink& sink) {
    const std::array<const void*, 2> feeds{all.left.data(), all.right.data()};
    products_[matrix]->run({.feeds = feeds, .arenas = {.gradients = gradients}, .sink = &sink});
  });
}

void FactoredLayers::take(Program& program, std::size_t first_result, std::int64_t first_row, std::int64_t from) {
  for (; taken_ < wire_.factored.size() && wire_.factored[taken_].offset >= from; ++taken_) {
    const std::size_t i = taken_;
    const auto [left, right] = table_.own_factors(i);
    std::ranges::copy(program.result(first_result + 2 * i), left.begin() + first_row * wire_.factored[i].height);
    std::ranges::copy(program.result(first_result + 2 * i + 1), right.begin() + first_row * wire_.factored[i].width);
  }
  if (from == 0) taken_ = 0;
}

}  // namespace windlass
