// rank_scenarios SCENARIO SERVERS...: runs a scenario once for each count of servers.

#include <vector>

#include "cluster/scenarios/scenarios.hpp"

int main(int argc, char** argv) {
  using namespace windlass;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return run_ranks([&](Cluster& cluster) {
    cluster.set_timeout(std::chrono::minutes(1));
    for (std::size_t i = 1; i < arguments.size(); ++i) {
      cluster.assign_roles(std::stoi(arguments[i]));
      if (arguments[0] == "check") {
        scenarios::check_collectives(cluster);
        scenarios::check_training(cluster);
      } else if (arguments[0] == "large-values") {
        scenarios::check_large_values_as_bf16(cluster);
      } else if (arguments[0] == "large-model") {
        scenarios::check_over_two_gibibytes(cluster);
      } else if (arguments[0] == "modes") {
        scenarios::check_modes(cluster);
      } else {
        scenarios::commit_fault(cluster, arguments[0]);
      }
    }
    return 0;
  });
}
