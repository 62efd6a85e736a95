#include "cluster/placement.hpp"

#include <hwloc.h>
#include <omp.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <memory>
#include <set>
#include <system_error>

#include "cluster/mpi.hpp"

namespace windlass {
namespace {

using HostName = std::array<char, HOST_NAME_MAX + 1>;

void check_system(int result, const char* what) {
  if (result != 0) throw std::system_error(errno, std::generic_category(), what);
}

/// With OMP_PROC_BIND, OpenMP has already narrowed this thread's binding to the first of its places.
void add_openmp_places(hwloc_bitmap_t binding) {
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> threads(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, threads.data());
    for (const int thread : threads) hwloc_bitmap_set(binding, thread);
  }
}

std::vector<int> bound_cores() {
  hwloc_topology_t topology = nullptr;
  check_system(hwloc_topology_init(&topology), "cannot read the CPU topology");
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(topology, hwloc_topology_destroy);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  check_system(hwloc_topology_load(topology), "cannot read the CPU topology");

  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> binding(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  check_system(hwloc_get_cpubind(topology, binding.get(), HWLOC_CPUBIND_THREAD), "cannot read the CPU binding");
  add_openmp_places(binding.get());

  std::set<int> cores;
  hwloc_obj_t thread = nullptr;
  while ((thread = hwloc_get_next_obj_inside_cpuset_by_type(topology, binding.get(), HWLOC_OBJ_PU, thread))) {
    const auto* core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread);
    cores.insert(hwloc_bitmap_first((core == nullptr ? thread : core)->complete_cpuset));
  }
  return {cores.begin(), cores.end()};
}

int lowest_rank_of_host(Mpi& mpi) {
  const auto host = Communicator::of_host(mpi);
  int rank = mpi.rank();
  mpi.call("MPI_Bcast", [&] { return MPI_Bcast(&rank, 1, MPI_INT, 0, host.get()); });
  return rank;
}

}  // namespace

RankInfo local_placement() {
  HostName name{};
  check_system(gethostname(name.data(), name.size() - 1), "cannot read the host's name");
  return {.host = name.data(), .cores = bound_cores()};
}

JobLayout gather_layout(Mpi& mpi, const RankInfo& local) {
  struct Card {
    HostName host;
    int lowest_rank_of_host;
    int core_count;
  };
  Card own{.host = {}, .lowest_rank_of_host = lowest_rank_of_host(mpi), .core_count = mpi_count(local.cores.size())};
  local.host.copy(own.host.data(), own.host.size() - 1);
  std::vector<Card> cards(mpi.size());
  mpi.call("MPI_Allgather",
           [&] { return MPI_Allgather(&own, sizeof own, MPI_BYTE, cards.data(), sizeof own, MPI_BYTE, mpi.world()); });

  std::vector<int> counts;
  std::vector<int> starts{0};
  for (const auto& card : cards) {
    counts.push_back(card.core_count);
    starts.push_back(starts.back() + card.core_count);
  }
  std::vector<int> cores(starts.back());
  mpi.call("MPI_Allgatherv", [&] {
    return MPI_Allgatherv(local.cores.data(), own.core_count, MPI_INT, cores.data(), counts.data(), starts.data(),
                          MPI_INT, mpi.world());
  });

  JobLayout layout;
  int hosts = 0;
  for (int rank = 0; rank < mpi.size(); ++rank) {
    const int lowest = cards[rank].lowest_rank_of_host;
    layout.ranks.push_back({.rank = rank,
                            .index = rank,
                            .host = cards[rank].host.data(),
                            .host_index = lowest == rank ? hosts++ : layout.ranks[lowest].host_index,
                            .cores = {cores.begin() + starts[rank], cores.begin() + starts[rank + 1]}});
  }
  return layout;
}

}  // namespace windlass
