#include "storage/local_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <utility>

#include "base/fail.hpp"

namespace windlass::storage {

void fail_on(const std::filesystem::path& path, std::string_view action, int error) {
  constexpr std::array kUserErrors{ENOENT, EACCES, EPERM, EROFS, EISDIR, ENOTDIR, EEXIST, ELOOP, ENAMETOOLONG};
  const auto what = fmt::format("{}: cannot {}", path.string(), action);
  if (std::ranges::count(kUserErrors, error) > 0) refuse("{}: {}", what, std::generic_category().message(error));
  throw std::system_error(error, std::generic_category(), what);
}

void check_size(std::string_view name, std::size_t size, std::size_t max_bytes) {
  if (size > max_bytes) refuse("{}: is past the limit of {} bytes for such a file", name, max_bytes);
}

LocalFile::LocalFile(std::filesystem::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_on(path_, (flags & O_CREAT) != 0 ? "create" : "open");
}

LocalFile::~LocalFile() { close(descriptor_); }

std::size_t LocalFile::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_on(path_, "read");
  return static_cast<std::size_t>(status.st_size);
}

std::size_t LocalFile::read(char* into, std::size_t bytes) const {
  const auto count = TEMP_FAILURE_RETRY(::read(descriptor_, into, bytes));
  if (count < 0) fail_on(path_, "read");
  return static_cast<std::size_t>(count);
}

void LocalFile::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const auto count = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) fail_on(path_, "write");
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void LocalFile::sync() const {
  // Some file systems cannot sync a folder, and say so with EINVAL.
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail_on(path_, "write");
}

std::size_t LocalFile::read_at(std::size_t offset, char* into, std::size_t bytes) const {
  const auto count = TEMP_FAILURE_RETRY(pread(descriptor_, into, bytes, static_cast<off_t>(offset)));
  if (count < 0) fail_on(path_, "read");
  return static_cast<std::size_t>(count);
}

void LocalFile::write_at(std::size_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const auto count = TEMP_FAILURE_RETRY(pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (count < 0) fail_on(path_, "write");
    bytes.remove_prefix(static_cast<std::size_t>(count));
    offset += static_cast<std::size_t>(count);
  }
}

void LocalFile::resize(std::size_t bytes) const {
  if (ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) fail_on(path_, "write");
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  const LocalFile file(path, O_RDONLY | O_NONBLOCK);  // so that a named pipe cannot hold us up
  size_ = file.size();
  if (size_ == 0) return;
  start_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start_ == MAP_FAILED) fail_on(path, "map into memory");
}

MappedFile::~MappedFile() {
  if (size_ > 0) munmap(start_, size_);
}

}  // namespace windlass::storage
