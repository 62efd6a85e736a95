#include "support/hosts.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace windlass::testing {
namespace {

constexpr auto kSubnet = "198.51.100.0/24";  // reserved for examples, and only ever routed inside our namespaces

// Stands in for ssh: `enter HOST COMMAND...`. Its settings lie beside it, so that no path is written into it.
constexpr auto kEnter = R"sh(#!/bin/sh
here=$(dirname "$0")
host=$1
shift
exec nsenter --net="/run/netns/$(basename "$here")-$host" unshare --uts --mount sh -ec '
  hostname "$2"
  mount --bind "$1/hosts" /etc/hosts
  mount -t tmpfs -o size="$(cat "$1/shm-size")" tmpfs /dev/shm
  exec sh -c "$3"' sh "$here" "$host" "$*"
)sh";

// The launcher's daemons look names up too.
constexpr auto kLaunch = R"(mount --bind "$0" /etc/hosts && hostname launcher && exec "$@")";

void must_run(const std::vector<std::string>& argv) {
  const auto outcome = run({.argv = argv});
  if (outcome.status != 0) throw std::runtime_error(fmt::format("{}: {}", fmt::join(argv, " "), outcome.err));
}

void bring_up(const std::string& space, const std::string& device, const std::string& address) {
  must_run({"ip", "-n", space, "address", "add", address + "/24", "dev", device});
  must_run({"ip", "-n", space, "link", "set", device, "up"});
  must_run({"ip", "-n", space, "link", "set", "lo", "up"});
}

// A real link saves nothing up while it idles, so the limiter may save only 2 ms.
void limit_rate(const std::string& space, const std::string& device, const std::string& rate) {
  const double megabits = std::stod(rate) * (rate.ends_with("gbit") ? 1000 : 1);
  const auto burst = fmt::format("{:.0f}kb", std::max(megabits / 4, 8.0));
  must_run({"tc", "-n", space, "qdisc", "add", "dev", device, "root", "tbf", "rate", rate, "burst", burst, "latency",
            "50ms"});
}

}  // namespace

Hosts::Namespace::Namespace(std::string name) : name_(std::move(name)) { must_run({"ip", "netns", "add", name_}); }

Hosts::Namespace::Namespace(Namespace&& other) noexcept : name_(std::exchange(other.name_, {})) {}

Hosts::Namespace::~Namespace() {
  try {
    if (!name_.empty()) must_run({"ip", "netns", "delete", name_});
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
  }
}

std::optional<std::string> Hosts::unavailable() {
  if (geteuid() != 0) return "making hosts from network namespaces needs root";
  const auto probe = run({.argv = {"unshare", "--net", "--uts", "--mount", "ip", "link", "add", "type", "veth"}});
  if (probe.status != 0) return "cannot make network namespaces here: " + probe.err;
  return std::nullopt;
}

Hosts::Hosts(const HostsOptions& options) {
  const std::string prefix = folder_.path().filename();
  const std::string hub = namespaces_.emplace_back(prefix + "-launcher").name();
  must_run({"ip", "-n", hub, "link", "add", "bridge0", "type", "bridge"});
  bring_up(hub, "bridge0", "198.51.100.254");

  std::string names = "127.0.0.1 localhost\n198.51.100.254 launcher\n";
  for (int host = 0; host < options.count; ++host) {
    const auto name = fmt::format("host{}", host);
    const auto address = fmt::format("198.51.100.{}", host + 1);
    const std::string space = namespaces_.emplace_back(fmt::format("{}-{}", prefix, name)).name();
    must_run({"ip", "-n", hub, "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", space});
    must_run({"ip", "-n", hub, "link", "set", name, "master", "bridge0", "up"});
    bring_up(space, "eth0", address);
    if (!options.rate.empty()) {
      limit_rate(space, "eth0", options.rate);
      limit_rate(hub, name, options.rate);
    }
    names += fmt::format("{} {}\n", address, name);
  }
  folder_.write("hosts", names);
  folder_.write("shm-size", options.shm_size);
  std::filesystem::permissions(folder_.write("enter", kEnter), std::filesystem::perms::owner_all);
}

Command Hosts::on_ranks(const std::vector<int>& ranks, Command program) const {
  std::vector<std::string> slots;
  for (std::size_t host = 0; host < ranks.size(); ++host) {
    if (ranks[host] > 0) slots.push_back(fmt::format("host{}:{}", host, ranks[host]));
  }
  program.argv.insert(program.argv.begin(), {"--host", fmt::to_string(fmt::join(slots, ","))});
  program.environment.insert({{"PRTE_MCA_plm_ssh_agent", (folder_ / "enter").string()},
                              {"PRTE_MCA_plm_ssh_no_tree_spawn", "1"},
                              {"PRTE_MCA_prte_if_include", kSubnet},
                              {"OMPI_MCA_btl", "self,sm,tcp"},
                              {"OMPI_MCA_btl_tcp_if_include", kSubnet},
                              {"OMPI_MCA_mpi_yield_when_idle", "1"}});  // each host thinks that it has all our cores
  auto launch = testing::on_ranks(std::reduce(ranks.begin(), ranks.end()), std::move(program));
  launch.argv.insert(launch.argv.begin(), {"nsenter", "--net=/run/netns/" + namespaces_.front().name(), "unshare",
                                           "--uts", "--mount", "sh", "-c", kLaunch, folder_ / "hosts"});
  return launch;
}

}  // namespace windlass::testing
