#include "ps/shard_state.hpp"

namespace windlass {
namespace {

/// Sums of steps are subtracted as they are, unless the outer step has momentum.
std::vector<std::pair<std::string, std::span<float>>> histories_of(const TableSettings& table,
                                                                   const Optimizer& optimizer) {
  auto histories = optimizer.histories();
  if (!table.takes_sums_of_steps) return histories;
  if (table.optimizer.momentum == 0) return {};
  return {{"outer_history", histories.front().second}};
}

}  // namespace

void save_shard(StateWriter& state, const TableSettings& table, const Optimizer& optimizer,
                std::span<const float> weights) {
  const auto first = optimizer.range().begin;
  state.piece(kWeightsName, table.weight_count, first, weights);
  for (const auto& [name, values] : histories_of(table, optimizer))
    state.piece(name, table.weight_count, first, values);
}

void restore_history(const SavedState& state, const TableSettings& table, const Optimizer& optimizer) {
  for (const auto& [name, values] : histories_of(table, optimizer)) {
    // A run may take up the outer step as it continues.
    if (!table.takes_sums_of_steps || state.has(name)) state.read(name, optimizer.range().begin, values);
  }
}

}  // namespace windlass
