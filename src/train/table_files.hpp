#pragma once

// A saved table is a folder in the format of a checkpoint, with one part for each shard.

#include <string>

#include "base/saved_state.hpp"
#include "ps/tables/protocol.hpp"

namespace windlass {

/// What the rows are called in such a folder.
inline constexpr const char* kSavedTableName = "table";

/// For one worker. Each owner writes its own part. Refuses a folder that has anything in it.
void save_table(const detail::TableHandle& table, const std::string& folder);

/// The same with a ShardTask that calls `hand_in_rows`. Its arguments are `settings` and then the folder.
void save_table_by(const detail::TableHandle& table, const std::string& folder, std::uint64_t task,
                   std::string_view settings);
void hand_in_rows(const WholeShard& shard, std::string_view folder, RowType type, std::int64_t count,
                  StateWriter::Walk walk);

/// For one worker. The table is left as it was unless the folder is intact and fits.
void load_table(const detail::TableHandle& table, const std::string& folder);

}  // namespace windlass
