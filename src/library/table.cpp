// The calls on tables that need a Job or files. ps/tables/table.cpp has the others.

#include "windlass/table.hpp"

#include "base/fail.hpp"
#include "ps/table_service.hpp"
#include "train/table_files.hpp"
#include "windlass/job.hpp"

namespace windlass {
namespace {

TableShape shape_of(std::int64_t rows, std::size_t value_bytes, const TableOptions& options) {
  return {.rows = rows,
          .width = options.width,
          .value_bytes = static_cast<std::int64_t>(value_bytes),
          .random_range = options.random_range,
          .seed = options.seed,
          .staleness = options.staleness,
          .repeatable = options.repeatable};
}

}  // namespace

void advance_clock(Job& job) { job.tables().advance_clock(); }

void synchronize_tables(Job& job) { job.tables().synchronize(); }

template <typename T>
Table<T> Table<T>::dense(Job& job, std::int64_t rows, const TableOptions& options) {
  if (rows < 0) refuse("a dense table cannot have {} rows", rows);
  return Table({job.tables(), shape_of(rows, sizeof(T), options)});
}

template <typename T>
Table<T> Table<T>::sparse(Job& job, const TableOptions& options) {
  return Table({job.tables(), shape_of(TableShape::kSparse, sizeof(T), options)});
}

template <typename T>
void Table<T>::save(const std::string& folder) const {
  save_table(handle_, folder);
}

template <typename T>
void Table<T>::load(const std::string& folder) {
  load_table(handle_, folder);
}

template Table<float> Table<float>::dense(Job&, std::int64_t, const TableOptions&);
template Table<float> Table<float>::sparse(Job&, const TableOptions&);
template void Table<float>::save(const std::string&) const;
template void Table<float>::load(const std::string&);
template Table<double> Table<double>::dense(Job&, std::int64_t, const TableOptions&);
template Table<double> Table<double>::sparse(Job&, const TableOptions&);
template void Table<double>::save(const std::string&) const;
template void Table<double>::load(const std::string&);

}  // namespace windlass
