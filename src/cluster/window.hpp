#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cluster/group.hpp"
#include "cluster/mpi.hpp"

namespace windlass {

/// An MPI window over a group of several ranks, open for access all its life, and this rank's memory in it.
class Window {
 public:
  enum class Reach : std::uint8_t { host, network };

  /// Collective. The runtime keeps the window. The memory is zeroed, and all members' is once this returns.
  static const Window& create(const Group& group, Reach reach, std::size_t bytes);

  Window(Window&& other) noexcept
      : mpi_(other.mpi_), handle_(std::exchange(other.handle_, MPI_WIN_NULL)), memory_(other.memory_) {}
  Window& operator=(Window&&) = delete;
  ~Window();

  MPI_Win get() const { return handle_; }
  std::span<std::byte> memory() const { return memory_; }

 private:
  Window(const Group& group, Reach reach, std::size_t bytes);

  Mpi* mpi_;
  MPI_Win handle_ = MPI_WIN_NULL;
  std::span<std::byte> memory_;
};

}  // namespace windlass
