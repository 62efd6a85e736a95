#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "storage/local_file.hpp"

namespace windlass {

/// The records of an LMDB that nobody is writing. This walks the B-tree itself, checking every offset, because
/// liblmdb trusts the file and crashes on a damaged one. It also takes no lock and needs no write permission.
class LmdbFile {
 public:
  struct Record {
    std::string_view key;
    std::string_view value;
  };

  static bool has_signature(std::string_view bytes);

  /// `path` is the folder or the single file.
  explicit LmdbFile(std::string path);

  const std::string& path() const { return path_; }
  std::int64_t size() const { return size_; }

  /// Fills `places`, which has size() elements, with where each record lies, in key order.
  void index(std::span<std::uint64_t> places) const;

  Record record_at(std::uint64_t place) const;

 private:
  void index_page(std::uint64_t page, unsigned depth, std::span<std::uint64_t>& unfilled) const;
  std::uint64_t start_of(std::uint64_t page) const;
  std::string_view bytes_at(std::uint64_t offset, std::uint64_t count) const;
  template <typename T>
  T load(std::uint64_t offset) const;
  void require(bool sound, const char* otherwise) const;

  std::string path_;
  storage::MappedFile file_;
  std::uint64_t page_bytes_ = 0;
  std::uint64_t root_ = 0;
  unsigned depth_ = 0;
  std::int64_t size_ = 0;
};

}  // namespace windlass
