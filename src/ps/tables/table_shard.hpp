#pragma once

#include <memory>

#include "base/pages.hpp"
#include "ps/tables/protocol.hpp"

namespace windlass {

/// One owner's part of one table, and the running of kernels on it.
class TableShard {
 public:
  TableShard(const TableShape& shape, std::uint64_t number, int owner, int owners);

  const TableShape& shape() const { return shape_; }
  RowStore& rows() { return *rows_; }

  /// Runs a request of the kind `on_keys` or `on_range`.
  void run_on_rows(const Message& request, std::span<std::byte> outputs);

  /// Runs one of the kind `on_stored`. `other` may be null, or this.
  void run_on_stored(const Message& request, TableShard* other, std::span<std::byte> result);

 private:
  /// As many rows as `locate` takes at once.
  std::size_t block_rows() const;

  /// When reading, a row that is not stored is made up, and lasts until the next call.
  void locate(std::span<const std::uint64_t> keys, bool storing, void** rows);

  TableShape shape_;
  std::unique_ptr<RowStore> rows_;
  Pages made_up_;
};

}  // namespace windlass
