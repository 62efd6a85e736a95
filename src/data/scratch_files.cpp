#include "data/scratch_files.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <optional>

#include "data/host_sharing.hpp"
#include "storage/local_file.hpp"

namespace windlass {
namespace {

/// Taking the room now keeps a full disk from faulting a later write to the mapping.
bool reserve_on_disk(const storage::LocalFile& file, std::size_t bytes) {
  struct statfs disk{};
  if (fstatfs(file.descriptor(), &disk) != 0 || disk.f_type == TMPFS_MAGIC) return false;
  return bytes <= disk.f_bavail * disk.f_frsize / 2 &&
         fallocate(file.descriptor(), 0, 0, static_cast<off_t>(bytes)) == 0;
}

bool can_make_temporary_files() {
  std::error_code error;
  return access(std::filesystem::temp_directory_path(error).c_str(), W_OK) == 0;
}

}  // namespace

TemporaryFile::TemporaryFile() : path_(std::filesystem::temp_directory_path() / "windlass-scratch-XXXXXX") {
  const int descriptor = mkstemp(path_.data());
  if (descriptor < 0) storage::fail_on(path_, "create");
  close(descriptor);
}

TemporaryFile::~TemporaryFile() { unlink(path_.c_str()); }

std::shared_ptr<std::byte> share_on_disk(HostGroup& host, std::size_t bytes) {
  std::optional<TemporaryFile> temporary;
  std::string reserved;
  host.once([&] {
    if (!can_make_temporary_files()) return;
    if (reserve_on_disk({temporary.emplace().path(), O_RDWR}, bytes)) reserved = temporary->path();
  });
  const std::string path = share_from_first(host, reserved + '\0').data();
  if (path.empty()) return nullptr;
  void* start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, storage::LocalFile(path, O_RDWR).descriptor(), 0);
  if (start == MAP_FAILED) storage::fail_on(path, "map");
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(start), [bytes](std::byte* at) { munmap(at, bytes); });
  shared_array<char>(host, 1);  // keeps the first member from removing the file before all have mapped it
  return memory;
}

}  // namespace windlass
