#pragma once

// Text files in UTF-8, plain or gzip. Each of `files` is a path, a glob or a URL. Opening them is collective over the
// workers.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "windlass/job.hpp"
#include "windlass/sparse_rows.hpp"

namespace windlass {

class SparseText;

/// Cuts the files' bytes evenly among the workers, and visits the lines that start in this worker's part, without their
/// ends. So each line goes to exactly one. What `visit` throws gets the file and line number before its message.
void for_each_line(const Job& job, const std::vector<std::string>& files,
                   const std::function<void(std::string_view line)>& visit);

/// The rows on those lines, of which a worker may have none. Blank lines and comments are no rows.
SparseRows read_own_rows(const Job& job, const std::vector<std::string>& files,
                         RowFormat format = RowFormat::automatic);

/// All rows by number, for `train`. They stay in the files until they are read.
class TextRows {
 public:
  TextRows(const Job& job, const std::vector<std::string>& files, RowFormat format = RowFormat::automatic);

  std::int64_t size() const;
  SparseRows read(std::span<const std::int64_t> rows) const;

 private:
  std::shared_ptr<const SparseText> text_;
};

}  // namespace windlass
