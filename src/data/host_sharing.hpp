#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "base/host_group.hpp"

namespace windlass {

/// Collective. A zeroed array in the host's shared memory. The first member's `count` counts, and is at least 1.
template <typename T>
std::span<T> shared_array(HostGroup& host, std::size_t count) {
  const auto bytes = host.allocate_shared(count * sizeof(T));
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

/// Collective. Gives every member the first member's `values`, which are plain data and not empty.
template <typename Values>
std::span<const typename Values::value_type> share_from_first(HostGroup& host, const Values& values) {
  const auto shared = shared_array<typename Values::value_type>(host, values.size());
  host.once([&] { std::ranges::copy(values, shared.begin()); });
  return shared;
}

}  // namespace windlass
