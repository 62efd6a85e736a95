#pragma once

#include <span>

#include "base/saved_state.hpp"
#include "optim/optimizer.hpp"
#include "ps/table_settings.hpp"

namespace windlass {

/// Saves the weights of the optimizer's range, which are all of `weights`, and their history.
void save_shard(StateWriter& state, const TableSettings& table, const Optimizer& optimizer,
                std::span<const float> weights);

void restore_history(const SavedState& state, const TableSettings& table, const Optimizer& optimizer);

}  // namespace windlass
