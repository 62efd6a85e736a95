#include "cluster/shared_memory.hpp"

#include <unistd.h>

#include <memory>

#include "base/pages.hpp"
#include "cluster/runtime.hpp"
#include "cluster/window.hpp"

namespace windlass {

std::vector<std::span<std::byte>> share_memory(const Group& group, std::size_t bytes) {
  if (group.size() == 1) return {group.runtime().keep(Pages(bytes)).as()};

  // MPI promises no alignment, so each part has a page to spare.
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const Window& window = Window::create(group, Window::Reach::host, bytes + page);
  std::vector<double> sizes(group.size());
  sizes[group.index()] = static_cast<double>(bytes);
  group.sum(sizes, "the sizes of shared memory");

  std::vector<std::span<std::byte>> parts;
  for (int member = 0; member < group.size(); ++member) {
    void* start = nullptr;
    MPI_Aint window_bytes = 0;
    int unit = 0;
    group.runtime().mpi().call("MPI_Win_shared_query", [&] {
      return MPI_Win_shared_query(window.get(), member, &window_bytes, &unit, &start);
    });
    const auto size = static_cast<std::size_t>(sizes[member]);
    auto room = static_cast<std::size_t>(window_bytes);
    parts.emplace_back(static_cast<std::byte*>(std::align(page, size, start, room)), size);
  }
  return parts;
}

std::span<std::byte> share_block(const Group& group, std::size_t bytes) {
  return share_memory(group, group.index() == 0 ? bytes : 0).front();
}

}  // namespace windlass
