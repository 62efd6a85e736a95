#pragma once

#include "cluster/launching.hpp"
#include "support/scratch_folder.hpp"

namespace windlass::testing {

inline Command table_scenario(const std::string& name, const ScratchFolder& folder, const std::vector<int>& servers) {
  Command command = scenario(name, servers);
  command.argv.insert(command.argv.begin() + 2, folder.path());
  return command;
}

}  // namespace windlass::testing
