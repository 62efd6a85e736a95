#include "cluster/window.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "base/portable.hpp"
#include "cluster/runtime.hpp"

namespace windlass {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20U;

/// Where MPI libraries keep the files behind memory that a host's ranks share.
std::string backing_folder() {
  const char* chosen = std::getenv("OMPI_MCA_osc_sm_backing_directory");
  return chosen == nullptr ? "/dev/shm" : chosen;
}

[[noreturn]] void throw_no_room(const Group& group, std::size_t bytes) {
  throw std::runtime_error(fmt::format(
      "{} on {} has no room for {} MiB more of shared memory: clear or enlarge it (a container's --shm-size), or set "
      "OMPI_MCA_osc_sm_backing_directory",
      backing_folder(), group.runtime().self().host, ceil_div(bytes, kMiB)));
}

/// Open MPI's own check fails on one rank and leaves the others waiting for it inside the library.
void check_room(const Group& group, std::size_t own_bytes) {
  const auto& layout = group.runtime().layout();
  const int host = group.runtime().self().host_index;
  std::vector<double> bytes_by_host(layout.host_count());
  bytes_by_host[host] = static_cast<double>(own_bytes);
  group.sum(bytes_by_host, "the size of a window");

  const auto neighbours =
      std::ranges::count_if(group.ranks(), [&](int rank) { return layout.ranks[rank].host_index == host; });
  const auto bytes = static_cast<std::size_t>(bytes_by_host[host]);
  std::error_code unknown;
  const auto free = std::filesystem::space(backing_folder(), unknown).available;
  if (neighbours > 1 && !unknown && free < bytes + bytes / 16 + kMiB) throw_no_room(group, bytes);
}

/// Lets the kernel do the zeroing: a page that cannot be had then fails a read, where a store would raise SIGBUS.
bool zero_safely(std::span<std::byte> memory) {
  const std::unique_ptr<FILE, int (*)(FILE*)> zeros(std::fopen("/dev/zero", "rbe"), std::fclose);
  if (!zeros) throw std::system_error(errno, std::generic_category(), "/dev/zero");
  while (!memory.empty()) {
    const auto count = read(fileno(zeros.get()), memory.data(), memory.size());
    if (count > 0) {
      memory = memory.subspan(count);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

Window::Window(const Group& group, Reach reach, std::size_t bytes) : mpi_(&group.runtime().mpi()) {
  void* start = nullptr;
  try {
    const auto allocate = reach == Reach::host ? MPI_Win_allocate_shared : MPI_Win_allocate;
    mpi_->call("creating an MPI window", [&] {
      return allocate(static_cast<MPI_Aint>(bytes), 1, MPI_INFO_NULL, group.communicator().get(), &start, &handle_);
    });
  } catch (const MpiError& error) {
    throw MpiError(fmt::format(
        "{}. MPI's one-sided components are probably switched off: with Open MPI 5 set OMPI_MCA_osc=sm,rdma,ucx, and "
        "with Open MPI 4 set OMPI_MCA_osc=sm,rdma,pt2pt",
        error.what()));
  }
  memory_ = {static_cast<std::byte*>(start), bytes};
  mpi_->call("MPI_Win_set_errhandler", [&] { return MPI_Win_set_errhandler(handle_, MPI_ERRORS_RETURN); });
  mpi_->call("MPI_Win_lock_all", [&] { return MPI_Win_lock_all(MPI_MODE_NOCHECK, handle_); });
}

Window::~Window() {
  if (handle_ == MPI_WIN_NULL) return;
  mpi_->try_call("MPI_Win_unlock_all", [&] { return MPI_Win_unlock_all(handle_); });
  mpi_->try_call("MPI_Win_free", [&] { return MPI_Win_free(&handle_); });
}

const Window& Window::create(const Group& group, Reach reach, std::size_t bytes) {
  Runtime& runtime = group.runtime();
  check_room(group, bytes);
  group.barrier("room for a window");  // no rank may be left alone in the blocking call
  const Window& window = runtime.keep(Window(group, reach, bytes));
  runtime.patiently([&] {
    if (!zero_safely(window.memory())) throw_no_room(group, bytes);
  });
  runtime.mpi().call("MPI_Win_sync", [&] { return MPI_Win_sync(window.get()); });
  group.barrier("a window to be cleared");
  return window;
}

}  // namespace windlass
