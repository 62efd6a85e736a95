// bench_on_hosts RATE -n RANKS COMMAND...: runs each rank on a host of its own, made of a network namespace, with a
// link of that rate ("1gbit"). The ranks are pinned to this machine's cores in turn. Needs root.

#include <fmt/ranges.h>

#include <iostream>

#include "cluster/placement.hpp"
#include "support/hosts.hpp"

int main(int argc, char** argv) {
  using windlass::testing::Hosts;
  const std::vector<std::string> words(argv, argv + argc);
  const bool is_usable = argc > 4 && words[2] == "-n";
  if (const auto why = is_usable ? Hosts::unavailable() : "usage: bench_on_hosts RATE -n RANKS COMMAND...") {
    std::cerr << *why << '\n';
    return 2;
  }
  const int ranks = std::stoi(words[3]);
  const std::vector<int> cores = windlass::local_placement().cores;
  std::vector<std::string> command{"bash", "-c",
                                   R"(cpus=($0); exec taskset -c "${cpus[OMPI_COMM_WORLD_RANK % ${#cpus[@]}]}" "$@")",
                                   fmt::to_string(fmt::join(cores, " "))};
  command.insert(command.end(), words.begin() + 4, words.end());
  const Hosts hosts({.count = ranks, .rate = words[1], .shm_size = "16g"});
  const auto outcome = run(hosts.on_ranks(
      std::vector(ranks, 1), {.argv = command,
                              .environment = {{"OMPI_MCA_mpi_yield_when_idle", ranks > std::ssize(cores) ? "1" : "0"}},
                              .timeout = std::chrono::hours(1)}));
  std::cout << outcome.out;
  std::cerr << outcome.err;
  return outcome.status;
}
