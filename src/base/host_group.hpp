#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

namespace windlass {

/// The workers of one host, for code that shares work or memory between them without knowing MPI.
class HostGroup {
 public:
  virtual ~HostGroup() = default;

  virtual int size() const = 0;

  /// Collective. Zeroed, page-aligned memory that every member maps, valid while the group lives. The first member's
  /// `bytes` counts, and every member gets a span of that size.
  virtual std::span<std::byte> allocate_shared(std::size_t bytes) = 0;

  /// Collective. Runs `work` on the first member only, and returns everywhere once its writes are visible.
  /// If it throws, every member throws the same error.
  virtual void once(const std::function<void()>& work) = 0;
};

/// The group of a process that is on its own.
std::unique_ptr<HostGroup> solitary_host_group();

}  // namespace windlass
