#include "ps/tables/saved_shards.hpp"

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"

namespace windlass {
namespace {

constexpr std::size_t kWalkBytes = std::size_t{512} << 10U;

}  // namespace

RowType row_type_of(const TableShape& shape) { return {shape.width, shape.value_bytes == sizeof(double)}; }

StateWriter::Walk walk_of(const WholeShard& shard) {
  return [&store = shard.rows, shape = shard.shape, &show_progress = shard.show_progress](const RowVisitor& visit) {
    std::vector<std::uint64_t> keys(std::max<std::size_t>(1, kWalkBytes / (sizeof(std::uint64_t) + shape.row_bytes())));
    std::vector<std::byte> rows(keys.size() * shape.row_bytes());
    std::uint64_t cursor = 0;
    while (const std::size_t count = copy_rows(store, shape, cursor, keys.size(), keys.data(), rows.data())) {
      visit(std::span(keys).first(count), std::span(rows).first(count * shape.row_bytes()));
      show_progress();
    }
  };
}

void save_shard(const WholeShard& shard, const std::string& name, StateWriter& state) {
  state.rows(name, row_type_of(shard.shape), shard.rows.size(), walk_of(shard));
}

void keep_own_rows(const WholeShard& shard, std::span<const std::uint64_t> keys, std::span<const std::byte> rows) {
  const RowPlacement placement(shard.shape, shard.owners);
  const std::size_t bytes = shard.shape.row_bytes();
  StoredRows own;
  std::array<std::size_t, kBlockRows> places;
  for (std::size_t i = 0; i < keys.size();) {
    for (own.entries = 0; i < keys.size() && own.entries < kBlockRows; ++i) {
      if (!shard.shape.sparse() && std::cmp_greater_equal(keys[i], shard.shape.rows)) {
        refuse("the saved key {} is beyond a dense table of {} rows", keys[i], shard.shape.rows);
      }
      own.keys[own.entries] = keys[i];
      places[own.entries] = i;
      own.entries += placement.owner_of(keys[i]) == shard.owner ? 1 : 0;
    }
    shard.rows.insert(std::span(own.keys).first(own.entries), own.rows.data());
    for (std::size_t j = 0; j < own.entries; ++j) std::memcpy(own.rows[j], &rows[places[j] * bytes], bytes);
  }
  shard.show_progress();
}

void restore_shard(const WholeShard& shard, const std::string& name, const SavedState& state) {
  shard.rows.reset();
  state.read_rows(name, row_type_of(shard.shape), [&](auto keys, auto rows) { keep_own_rows(shard, keys, rows); });
}

}  // namespace windlass
