#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

#include "base/range.hpp"
#include "windlass/detail/table_calls.hpp"

namespace windlass {

using detail::TableShape;

/// SplitMix64's finaliser. Its low half chooses a key's owner, and its top bits the key's place there.
constexpr std::uint64_t scrambled(std::uint64_t key) {
  key = (key ^ (key >> 30U)) * 0xbf58476d1ce4e5b9U;
  key = (key ^ (key >> 27U)) * 0x94d049bb133111ebU;
  return key ^ (key >> 31U);
}

/// Which owner has which rows: equal stretches of a dense table, and a sparse table's by their scrambled keys.
class RowPlacement {
 public:
  RowPlacement(const TableShape& shape, int owners)
      : rows_(shape.rows),
        owners_(owners),
        stretch_(shape.sparse() ? 0 : shape.rows / owners + (shape.rows % owners > 0)) {}

  int owner_of(std::uint64_t key) const {
    return static_cast<int>(stretch_ > 0 ? key / stretch_ : ((scrambled(key) & 0xffffffffU) * owners_) >> 32U);
  }

  /// Of a dense table.
  Range rows_of(int owner) const { return overlap({owner * stretch_, (owner + 1) * stretch_}, {0, rows_}); }

 private:
  std::int64_t rows_;
  std::uint64_t owners_;
  std::int64_t stretch_;
};

/// Rows are found and visited so many at a time: enough to hide the memory's latency, and few enough to stay in cache.
inline constexpr std::size_t kBlockRows = 512;

/// Some stored rows. Each entry is `run` rows with consecutive keys, side by side in memory.
struct StoredRows {
  std::size_t entries = 0;
  std::size_t run = 1;
  std::array<std::uint64_t, kBlockRows> keys;
  std::array<void*, kBlockRows> rows;
};

/// One owner's rows of one table. A row's address holds until another is inserted.
class RowStore {
 public:
  virtual ~RowStore() = default;

  virtual std::int64_t size() const = 0;

  /// Gives the address of each key's row, or null if it is not stored. At most kBlockRows keys.
  virtual void find(std::span<const std::uint64_t> keys, void** rows) const = 0;

  /// The same, but missing rows are stored, with their first values.
  virtual void insert(std::span<const std::uint64_t> keys, void** rows) = 0;

  /// Gives the next rows, at most `most` of them, or none at the end. A visit starts with a cursor of 0.
  virtual void next(std::uint64_t& cursor, std::size_t most, StoredRows& found) const = 0;

  /// Back to how it was made.
  virtual void reset() = 0;

  /// The same for a store that will soon be as full again.
  virtual void reset_for_reuse() { reset(); }
};

std::unique_ptr<RowStore> make_dense_store(const TableShape& shape, Range rows);

/// Stores with different `salt` keep their rows in unrelated orders.
std::unique_ptr<RowStore> make_sparse_store(const TableShape& shape, std::uint64_t salt);

/// Spares narrow rows a call.
inline void copy_row(void* to, const void* from, std::size_t bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else {
    std::memcpy(to, from, bytes);
  }
}

/// Copies the next rows, at most `most` of them, and returns how many.
std::size_t copy_rows(const RowStore& store, const TableShape& shape, std::uint64_t& cursor, std::size_t most,
                      std::uint64_t* keys, std::byte* values);

/// Writes the values that a row starts with, if they are not zeros.
void randomize_row(const TableShape& shape, std::uint64_t key, void* row);

}  // namespace windlass
