#include "cluster/fabric.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <strings.h>
#include <sys/socket.h>

#include <cstdlib>
#include <fstream>
#include <set>

#include "base/environment.hpp"
#include "cluster/launcher.hpp"

namespace windlass {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

bool can_load(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  return handle != nullptr && dlclose(handle) == 0;
}

bool has_nccl_plugin() {
  const std::string name = environment_variable("NCCL_NET_PLUGIN");
  return name.empty() ? can_load("libnccl-net.so") : can_load(name) || can_load(fmt::format("libnccl-net-{}.so", name));
}

}  // namespace

std::string fast_fabric(const fs::path& classes) {
  if (const auto slingshot = entries_of(classes / "cxi"); !slingshot.empty())
    return slingshot.begin()->filename().string() + " (Slingshot)";
  std::string best;
  double best_rate = -1;
  for (const auto& device : entries_of(classes / "infiniband")) {
    const std::string name = device.filename();
    if (name.starts_with("rxe") || name.starts_with("siw")) continue;  // emulated, and no faster than sockets
    for (const auto& port : entries_of(device / "ports")) {
      const auto rate = first_line(port / "rate");  // "100 Gb/sec (4X EDR)"
      const double gigabits = std::strtod(rate.c_str(), nullptr);
      if (!first_line(port / "state").ends_with(": ACTIVE") || gigabits <= best_rate) continue;
      best = fmt::format("{} ({}, {:g} Gbit/s)", name, first_line(port / "link_layer"), gigabits);
      best_rate = gigabits;
    }
  }
  return best;
}

std::int64_t bytes_received_by_tcp() {
  std::int64_t bytes = 0;
  for (const auto& entry : entries_of("/proc/self/fd")) {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(std::stoi(entry.filename()), IPPROTO_TCP, TCP_INFO, &info, &size) == 0)
      bytes += static_cast<std::int64_t>(info.tcpi_bytes_received);
  }
  return bytes;
}

std::string why_nccl_uses_sockets(const std::string& fabric) {
  if (fabric.empty()) return "";
  if (strcasecmp(environment_variable("NCCL_NET").c_str(), "socket") == 0) return "unset NCCL_NET";
  if (has_nccl_plugin()) return "";
  // NCCL itself speaks only verbs, on InfiniBand and on Ethernet. Amazon's EFA names no link layer.
  if (fabric.find("(InfiniBand") == std::string::npos && fabric.find("(Ethernet") == std::string::npos) {
    return "load the site's NCCL network plugin (aws-ofi-nccl), so that libnccl-net.so is found";
  }
  if (environment_variable("NCCL_IB_DISABLE") == "1") return "unset NCCL_IB_DISABLE";
  if (!can_load("libibverbs.so.1") || entries_of("/dev/infiniband").empty())
    return "make libibverbs and /dev/infiniband visible to the job";
  return "";
}

}  // namespace windlass
