#pragma once

// The calls on a table that users' templates do not need. TableHandle has the others.

#include <string>
#include <vector>

#include "ps/table_service.hpp"

namespace windlass {

/// As `on_keys`, for all keys of a dense table. Its kernel gets runs of rows.
std::shared_ptr<detail::PendingCall> call_on_all_rows(const detail::TableHandle& table, const detail::Call& call,
                                                      std::span<const std::byte> inputs, detail::Outputs outputs = {});

void reset_shards(const detail::TableHandle& table);

/// Gives `take` the keys and the rows of every shard, a page at a time. No change comes between one shard's pages.
void read_pages(const detail::TableHandle& table,
                const std::function<void(std::span<const std::uint64_t>, std::span<const std::byte>)>& take);

/// Runs a ShardTask on all shards at once, and returns their answers. It is never kept for the clock's end.
std::vector<std::string> run_on_shards(const detail::TableHandle& table, std::uint64_t task, std::string_view arguments,
                                       bool changes);

}  // namespace windlass
