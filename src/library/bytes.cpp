#include "windlass/detail/bytes.hpp"

#include "cluster/cluster.hpp"
#include "library/calls.hpp"

namespace windlass::detail {

void broadcast_bytes(const Job& job, std::span<const std::byte> bytes, const Room& room) {
  constexpr std::string_view kWhat = "the result of a round";
  require_worker(job, "iterative_reduce");
  const Group& workers = job.cluster().peers();
  std::size_t size = bytes.size();
  workers.broadcast(std::as_writable_bytes(std::span(&size, 1)), 0, kWhat);
  workers.broadcast(room(size), 0, kWhat);
  job.cluster().show_progress();
}

void gather_bytes(const Job& job, std::span<const std::byte> bytes, const Room& room) {
  constexpr std::string_view kWhat = "an update";
  const Group& workers = job.cluster().peers();
  std::size_t size = bytes.size();
  if (!job.is_first_worker()) {
    workers.post(std::as_bytes(std::span(&size, 1)), 0, kWhat);
    workers.post(bytes, 0, kWhat);
    return;
  }
  for (int worker = 1; worker < workers.size(); ++worker) {
    workers.collect(std::as_writable_bytes(std::span(&size, 1)), worker, kWhat);
    workers.collect(room(size), worker, kWhat);
  }
}

}  // namespace windlass::detail
