#include "base/pages.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cerrno>
#include <system_error>

namespace windlass {

Pages::Pages(std::size_t bytes) {
  if (bytes == 0) return;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), fmt::format("cannot get {} MiB of memory", bytes >> 20U));
  }
  madvise(start, bytes, MADV_HUGEPAGE);  // only a hint: it saves TLB misses where the kernel allows it
  bytes_ = {static_cast<std::byte*>(start), bytes};
}

Pages::~Pages() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace windlass
