#include "cluster/hardware.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <fstream>

namespace windlass {
namespace {

utsname system_names() {
  utsname names{};
  uname(&names);
  return names;
}

}  // namespace

std::string processor_name() {
  std::ifstream cpus("/proc/cpuinfo");
  for (std::string line; std::getline(cpus, line);) {
    if (const auto colon = line.find(": "); line.starts_with("model name") && colon != std::string::npos)
      return line.substr(colon + 2);
  }
  return system_names().machine;
}

std::string machine_id() {
  std::string id = system_names().nodename;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

std::string system_version() {
  const utsname names = system_names();
  return fmt::format("{} {}", names.sysname, names.release);
}

}  // namespace windlass
