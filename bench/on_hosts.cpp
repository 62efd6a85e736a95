// bench_on_hosts RATE COMMAND...: runs the command as two ranks on two hosts made of network namespaces, joined by
// links of that rate ("1gbit"). Needs root. The command should pin each rank to a core of its own.

#include <iostream>

#include "support/hosts.hpp"

int main(int argc, char** argv) {
  using windlass::testing::Hosts;
  if (const auto why = argc < 3 ? "usage: bench_on_hosts RATE COMMAND..." : Hosts::unavailable()) {
    std::cerr << *why << '\n';
    return 2;
  }
  const Hosts hosts({.rate = argv[1], .shm_size = "16g"});
  const auto outcome = run(hosts.on_ranks({1, 1}, {.argv = {argv + 2, argv + argc},
                                                   .environment = {{"OMPI_MCA_mpi_yield_when_idle", "0"}},
                                                   .timeout = std::chrono::hours(1)}));
  std::cout << outcome.out;
  std::cerr << outcome.err;
  return outcome.status;
}
