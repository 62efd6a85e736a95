#include "train/table_files.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "checkpoint/checkpoint.hpp"
#include "checkpoint/publishing.hpp"
#include "ps/tables/calls.hpp"
#include "ps/tables/saved_shards.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

using detail::Enrolled;

std::string write_part(const WholeShard& shard) {
  hand_in_rows(shard, shard.arguments, row_type_of(shard.shape), shard.rows.size(), walk_of(shard));
  return {};
}

/// The owners share the files out.
std::string verify_parts(const WholeShard& shard) {
  const Checkpoint saved{std::string(shard.arguments)};
  const auto& files = saved.manifest().files;
  for (std::size_t i = shard.owner; i < files.size(); i += shard.owners) {
    saved.verify(files[i]);
    shard.show_progress();
  }
  return {};
}

std::string read_parts(const WholeShard& shard) {
  restore_shard(shard, kSavedTableName, Checkpoint{std::string(shard.arguments)});
  return {};
}

std::string describe(RowType row) { return fmt::format("{} {}", row.width, row.doubles ? "doubles" : "floats"); }

void require_fit(const Checkpoint& saved, const TableShape& shape) {
  const std::string name = storage::public_name(saved.folder());
  const RowType row = saved.row_type(kSavedTableName);
  if (row != row_type_of(shape)) {
    refuse("{}: has rows of {}, but the table's are of {}", name, describe(row), describe(row_type_of(shape)));
  }
  if (shape.sparse()) return;
  if (const auto rows = saved.size(kSavedTableName); rows != shape.rows) {
    refuse("{}: has {} rows, but the table has {}", name, rows, shape.rows);
  }
  saved.read_rows(kSavedTableName, row, [&](auto keys, auto /*rows*/) {
    if (const auto key = std::ranges::max(keys); std::cmp_greater_equal(key, shape.rows)) {
      refuse("{}: has the key {}, which is beyond a dense table of {} rows", name, key, shape.rows);
    }
  });
}

}  // namespace

void hand_in_rows(const WholeShard& shard, std::string_view folder, RowType type, std::int64_t count,
                  StateWriter::Walk walk) {
  Part part;
  part.rows(kSavedTableName, type, count, std::move(walk));
  hand_in(part, std::string(folder), shard.owner);
}

void save_table(const detail::TableHandle& table, const std::string& folder) {
  save_table_by(table, folder, Enrolled<write_part>::kNumber, {});
}

void save_table_by(const detail::TableHandle& table, const std::string& folder, std::uint64_t task,
                   std::string_view settings) {
  if (storage::exists(folder) && !(storage::is_folder(folder) && storage::list(folder).empty())) {
    refuse("{}: exists already, and a saved table replaces nothing", storage::public_name(folder));
  }
  std::vector<int> owners(run_on_shards(table, task, std::string(settings) + folder, false).size());
  std::iota(owners.begin(), owners.end(), 0);
  publish(folder, {.files = read_receipts(folder, owners)});
}

void load_table(const detail::TableHandle& table, const std::string& folder) {
  if (!is_checkpoint(folder)) refuse("{}: is no saved table, or not a complete one", storage::public_name(folder));
  run_on_shards(table, Enrolled<verify_parts>::kNumber, folder, false);
  require_fit(Checkpoint(folder), table.shape());
  run_on_shards(table, Enrolled<read_parts>::kNumber, folder, true);
}

}  // namespace windlass
