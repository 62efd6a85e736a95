#pragma once

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <string_view>

namespace windlass::storage {

/// Throws "PATH: cannot ACTION: cause": an InputError if the user can put it right, else a std::system_error.
[[noreturn]] void fail_on(const std::filesystem::path& path, std::string_view action, int error = errno);

/// Refuses a file of more than `max_bytes`.
void check_size(std::string_view name, std::size_t size, std::size_t max_bytes);

/// An open file descriptor.
class LocalFile {
 public:
  /// `flags` are those of open(2).
  LocalFile(std::filesystem::path path, int flags);
  ~LocalFile();
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  std::size_t size() const;

  /// Reads up to `bytes`, and returns 0 only at the end of the file.
  std::size_t read(char* into, std::size_t bytes) const;
  void write(std::string_view bytes) const;
  void sync() const;

  /// The same at an offset, from any thread.
  std::size_t read_at(std::size_t offset, char* into, std::size_t bytes) const;
  void write_at(std::size_t offset, std::string_view bytes) const;

  void resize(std::size_t bytes) const;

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
