#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/host_group.hpp"
#include "base/range.hpp"

namespace windlass {

namespace storage {
class MappedFile;
}

/// The lines of some UTF-8 files, plain or gzip, as one run of bytes. Lines end in LF, CRLF or CR, and none spans two
/// files. Any thread may call any method.
class TextFiles {
 public:
  /// Collective over `host`. Each location is a file or a glob. A gzip file is inflated once for the host, into a file
  /// in $TMPDIR that has no name once this returns.
  TextFiles(const std::vector<std::string>& locations, HostGroup& host);
  ~TextFiles();
  TextFiles(const TextFiles&) = delete;
  TextFiles& operator=(const TextFiles&) = delete;

  std::int64_t bytes() const { return files_.back().end(); }

  /// Visits the lines that start within `range`, without their ends. So ranges that cover the bytes visit each once.
  void for_each_line(Range range, const std::function<void(std::string_view line, std::int64_t start)>& visit) const;

  /// From a byte to the end of its file.
  std::string_view from(std::int64_t start) const;

  /// From a byte to the end of its line.
  std::string_view line_at(std::int64_t start) const;

  /// "train.txt:17". It counts lines, so it is for messages only.
  std::string locate(std::int64_t start) const;

  /// "a.txt" or "a.txt and 2 more".
  const std::string& name() const { return name_; }

 private:
  struct File {
    std::string name;
    std::string_view text;  // without a byte-order mark
    std::int64_t start = 0;
    char line_end = '\n';

    std::int64_t end() const { return start + std::ssize(text); }
  };

  const File& file_at(std::int64_t start) const;

  std::vector<std::unique_ptr<storage::MappedFile>> mappings_;
  std::vector<File> files_;
  std::string name_;
};

}  // namespace windlass
