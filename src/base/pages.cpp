#include "base/pages.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <system_error>

#include "base/portable.hpp"

namespace windlass {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20U;

[[noreturn]] void fail_to_get(std::size_t bytes) {
  throw std::system_error(errno, std::generic_category(), fmt::format("cannot get {} MiB of memory", bytes >> 20U));
}

std::span<std::byte> map(std::size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail_to_get(bytes);
  madvise(start, bytes, MADV_HUGEPAGE);  // only a hint: it saves TLB misses where the kernel allows it
  return {static_cast<std::byte*>(start), bytes};
}

// Huge pages survive a move only from one such place to another.
std::span<std::byte> map_huge_pages(std::size_t bytes) {
  const auto all = map(round_up(bytes, kHugePage) + kHugePage);
  const std::size_t before = -std::bit_cast<std::uintptr_t>(all.data()) % kHugePage;
  const auto aligned = all.subspan(before, all.size() - kHugePage);
  if (before > 0) munmap(all.data(), before);
  munmap(aligned.data() + aligned.size(), kHugePage - before);
  return aligned;
}

}  // namespace

Pages::Pages(std::size_t bytes) {
  if (bytes > 0) bytes_ = map(bytes);
}

void Pages::grow(std::size_t bytes) {
  if (bytes <= size()) return;
  Pages larger;
  larger.bytes_ = bytes < kHugePage ? map(bytes) : map_huge_pages(bytes);
  if (size() < kHugePage) {
    std::ranges::copy(bytes_, larger.bytes_.begin());
  } else {
    // Not through the C library: the hook that older UCX puts there loses the last argument.
    const auto moved =
        syscall(SYS_mremap, bytes_.data(), size(), larger.size(), MREMAP_MAYMOVE | MREMAP_FIXED, larger.bytes_.data());
    if (moved == -1) fail_to_get(bytes);
    bytes_ = {};
  }
  *this = std::move(larger);
}

Pages::~Pages() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace windlass
