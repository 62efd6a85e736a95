#pragma once

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <string_view>

namespace windlass::storage {

/// Throws "PATH: cannot ACTION: cause": an InputError if the user can put it right, else a std::system_error.
[[noreturn]] void fail_on(const std::filesystem::path& path, std::string_view action, int error = errno);

/// An open file descriptor.
class LocalFile {
 public:
  /// `flags` are those of open(2).
  LocalFile(std::filesystem::path path, int flags);
  ~LocalFile();
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;

  int descriptor() const { return descriptor_; }
  std::size_t size() const;

  /// Reads up to `bytes`, and returns 0 only at the end of the file.
  std::size_t read(char* into, std::size_t bytes) const;
  void write(std::string_view bytes) const;
  void sync() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// A whole file, mapped read-only. It holds no descriptor and no lock.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return {static_cast<const char*>(start_), size_}; }

 private:
  void* start_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace windlass::storage
