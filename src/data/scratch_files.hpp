#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "base/host_group.hpp"

namespace windlass {

/// An empty file in $TMPDIR, for as long as this lives.
class TemporaryFile {
 public:
  TemporaryFile();
  ~TemporaryFile();
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// Collective. Memory that the host's workers share, in a nameless file in $TMPDIR, of which the kernel keeps in RAM
/// what fits. Null if that folder is no disk, or the file would take more than half of its free room.
std::shared_ptr<std::byte> share_on_disk(HostGroup& host, std::size_t bytes);

}  // namespace windlass
