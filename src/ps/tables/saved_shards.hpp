#pragma once

// Shards in checkpoints. Dense and sparse ones are both kept as keys and rows, which any layout can read.

#include <string>

#include "base/saved_state.hpp"
#include "ps/table_service.hpp"

namespace windlass {

RowType row_type_of(const TableShape& shape);

/// The shard must not change while the result is in use.
StateWriter::Walk walk_of(const WholeShard& shard);

void save_shard(const WholeShard& shard, const std::string& name, StateWriter& state);

/// Keeps those of the rows that belong to this shard. A dense one's keys must be in its table.
void keep_own_rows(const WholeShard& shard, std::span<const std::uint64_t> keys, std::span<const std::byte> rows);

void restore_shard(const WholeShard& shard, const std::string& name, const SavedState& state);

}  // namespace windlass
