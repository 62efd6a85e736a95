#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/blocking.hpp"
#include "data/text_files.hpp"
#include "windlass/sparse_rows.hpp"

namespace windlass {

/// Parses lines of some files, and names a broken one by its file and number.
class RowReader {
 public:
  /// Looks at the first rows, and refuses text without any.
  RowReader(const TextFiles& files, RowFormat format);

  RowFormat format() const { return format_; }

  /// Appends the row on the line that begins at byte `start`.
  void read(std::string_view line, std::int64_t start, SparseRows& into) const;

 private:
  std::size_t parse(std::string_view line, std::int64_t start, SparseRows& into) const;

  const TextFiles& files_;
  RowFormat format_;
  std::size_t columns_ = 0;  // of the first row, which every row of `dense` text must match
};

/// The numbered rows of LIBSVM, `dummy` or `dense` text, parsed as they are read. Blank lines and comments are no rows.
/// Any thread may call any method.
class SparseText {
 public:
  /// Collective over `host`, which must outlive the result. The host finds where each row starts, once, and keeps
  /// that in 8 bytes a row. Refuses text without rows.
  SparseText(const std::vector<std::string>& locations, RowFormat format, HostGroup& host);

  std::int64_t size() const { return std::ssize(starts_); }

  /// Never `automatic`.
  RowFormat format() const { return reader_.format(); }

  /// For Schedule and SampleOrder.
  Blocking blocking() const;

  /// Each appends to `into`, and refuses a broken row by its file and line. Labels may be any finite numbers.
  void read(std::span<const std::int64_t> rows, SparseRows& into) const;
  void read(Range rows, SparseRows& into) const;

  /// "train.txt:17", for messages.
  std::string locate(std::int64_t row) const { return files_.locate(starts_[row]); }

  const TextFiles& files() const { return files_; }

 private:
  TextFiles files_;
  RowReader reader_;
  std::span<const std::int64_t> starts_;
};

}  // namespace windlass
