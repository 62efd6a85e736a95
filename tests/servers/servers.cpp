#include "servers/servers.hpp"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <stdexcept>
#include <system_error>

#include "support/hosts.hpp"

namespace windlass::testing {

std::optional<std::string> Servers::unavailable() {
  if (!std::filesystem::exists("/etc/debian_version")) return "the servers come from Debian's packages";
  return Hosts::unavailable();
}

Servers::Servers(const std::string& kind) : folder_(std::filesystem::path(WINDLASS_SERVERS_FOLDER) / kind) {
  if (!(std::ifstream(folder_ / "pid") >> process_)) {
    throw std::runtime_error("run this test by CTest, or first run: tests/servers/control start " + kind + " " +
                             folder_.string());
  }
}

void Servers::join_network() const {
  const int network = open(("/proc/" + process_ + "/ns/net").c_str(), O_RDONLY | O_CLOEXEC);
  if (setns(network, CLONE_NEWNET) != 0) throw std::system_error(errno, std::generic_category(), "joining the servers");
  close(network);
}

Command Servers::inside(Command program) const {
  const auto directory = program.directory.empty() ? std::filesystem::current_path() : program.directory;
  program.argv.insert(program.argv.begin(), {"nsenter", "--target", process_, "--net", "--uts", "--ipc", "--mount",
                                             "--pid", "env", "--chdir=" + directory.string()});
  return program;
}

}  // namespace windlass::testing
