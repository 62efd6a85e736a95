#include "ps/tables/row_store.hpp"

#include <cstring>
#include <numeric>
#include <utility>

#include "base/pages.hpp"
#include "base/random.hpp"

namespace windlass {
namespace {

template <typename T>
void randomize(const TableShape& shape, std::uint64_t key, T* row) {
  const RandomKey random = RandomKey{shape.seed}.fork(key);
  for (std::uint32_t column = 0; std::cmp_less(column, shape.width); ++column) {
    const double range = column < shape.width - shape.zero_columns ? shape.random_range : 0;
    row[column] = static_cast<T>(range * (2 * random.unit(column) - 1));
  }
}

class DenseStore final : public RowStore {
 public:
  DenseStore(const TableShape& shape, Range rows) : shape_(shape), rows_(rows) { DenseStore::reset(); }

  std::int64_t size() const override { return rows_.size(); }

  void find(std::span<const std::uint64_t> keys, void** rows) const override {
    for (const auto key : keys) {
      *rows = row(key);
      __builtin_prefetch(*rows++);
    }
  }

  void insert(std::span<const std::uint64_t> keys, void** rows) override { find(keys, rows); }

  void next(std::uint64_t& cursor, std::size_t most, StoredRows& found) const override {
    found.run = std::min<std::size_t>(most, size() - cursor);
    found.entries = found.run > 0 ? 1 : 0;
    found.keys[0] = rows_.begin + cursor;
    found.rows[0] = row(found.keys[0]);
    cursor += found.run;
  }

  void reset() override {
    values_ = Pages(size() * shape_.row_bytes());
    if (shape_.random_range == 0) return;
    for (auto key = rows_.begin; key < rows_.end; ++key) randomize_row(shape_, key, row(key));
  }

 private:
  void* row(std::uint64_t key) const { return values_.as().data() + (key - rows_.begin) * shape_.row_bytes(); }

  TableShape shape_;
  Range rows_;
  Pages values_;
};

}  // namespace

std::unique_ptr<RowStore> make_dense_store(const TableShape& shape, Range rows) {
  return std::make_unique<DenseStore>(shape, rows);
}

std::size_t copy_rows(const RowStore& store, const TableShape& shape, std::uint64_t& cursor, std::size_t most,
                      std::uint64_t* keys, std::byte* values) {
  StoredRows found;
  std::size_t copied = 0;
  while (copied < most && (store.next(cursor, most - copied, found), found.entries > 0)) {
    for (std::size_t i = 0; i < found.entries; ++i, copied += found.run) {
      std::iota(keys + copied, keys + copied + found.run, found.keys[i]);
      copy_row(values + copied * shape.row_bytes(), found.rows[i], found.run * shape.row_bytes());
    }
  }
  return copied;
}

void randomize_row(const TableShape& shape, std::uint64_t key, void* row) {
  if (shape.value_bytes == sizeof(float)) {
    randomize(shape, key, static_cast<float*>(row));
  } else {
    randomize(shape, key, static_cast<double*>(row));
  }
}

}  // namespace windlass
