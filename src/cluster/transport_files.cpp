#include "cluster/transport_files.hpp"

#include <filesystem>
#include <fstream>
#include <set>
#include <string>

namespace windlass {

void unlink_transport_files(const Group& host) {
  std::set<std::string> files;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/sm_segment.") != std::string::npos) files.insert(line.substr(line.find('/')));
  }
  float ranks_lacking_some = std::ssize(files) == host.size() ? 0 : 1;
  host.sum(std::span(&ranks_lacking_some, 1), "the host's ranks to connect");
  if (ranks_lacking_some > 0 || host.index() != 0) return;
  std::error_code stays;
  for (const std::string& file : files) std::filesystem::remove(file, stays);
}

}  // namespace windlass
