#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cluster/group.hpp"

namespace windlass {

/// Collective over a group within one host. Each member contributes `bytes` of zeroed, page-aligned memory, placed near
/// its own cores, and gets every member's. The memory lasts until the job ends.
std::vector<std::span<std::byte>> share_memory(const Group& group, std::size_t bytes);

/// Likewise for one block, whose size the first member decides.
std::span<std::byte> share_block(const Group& group, std::size_t bytes);

template <typename T>
std::span<T> view_as(std::span<std::byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

}  // namespace windlass
