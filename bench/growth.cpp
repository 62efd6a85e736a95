// bench_growth [RANKS...]: runs the exchange of a 16 MiB model on more and more ranks, on up to 16 hosts made of
// network namespaces, and prints what the busiest rank of each role sends in a step and holds in memory. Needs root.
// These are counts: the ranks outnumber the cores, so their times would mean nothing.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/hosts.hpp"
#include "sync/exchange.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kWeights = 1 << 22;
constexpr std::int64_t kSteps = 2;
constexpr int kMostHosts = 16;
constexpr double kMiB = 1 << 20;

/// Memory that several ranks share is divided among them. Files, such as the libraries, are left out.
double own_mebibytes() {
  std::ifstream totals("/proc/self/smaps_rollup");
  double kibibytes = 0;
  for (std::string word; totals >> word;) {
    if (double value = 0; (word == "Pss_Anon:" || word == "Pss_Shmem:") && totals >> value) kibibytes += value;
  }
  return kibibytes / 1024;
}

void measure(Cluster& cluster, SyncMode mode, const char* name) {
  const int ranks = cluster.everyone().size();
  cluster.assign_roles(mode == SyncMode::allreduce ? 0 : std::max(ranks / 8, 1));
  const double memory_before = own_mebibytes();
  ExchangeSettings settings;
  settings.weight_count = kWeights;
  settings.optimizer = {.schedule = {.base_rate = 1}, .momentum = 0.5F};
  const auto exchange = make_exchange(cluster, settings, [](std::span<float>) {}, {.mode = mode});
  const bool works = cluster.self().role == Role::worker;
  if (works) {
    for (exchange->rest_at(kSteps); exchange->steps_done() < kSteps; exchange->finish_step()) {
      std::ranges::fill(exchange->gradients(), 1.0F);
    }
    if (std::ranges::max(exchange->weights()) >= 0) throw std::runtime_error("some weights were not updated");
  }
  exchange->finish();

  const auto counts = exchange->statistics();
  const auto steps = static_cast<double>(works ? std::max<std::int64_t>(counts.pushes_applied, 1) : kSteps);
  const std::array own{static_cast<double>(counts.messages_sent) / steps,
                       static_cast<double>(counts.bytes_sent) / kMiB / steps, own_mebibytes() - memory_before};
  std::vector<double> all(own.size() * ranks);
  for (std::size_t i = 0; i < own.size(); ++i) all[i * ranks + cluster.self().rank] = own.at(i);
  cluster.everyone().sum(all, "the counts");
  if (cluster.self().rank != 0) return;

  fmt::print("{:<10} {:>5} {:>5}", name, ranks, cluster.layout().host_count());
  const int servers = cluster.layout().count(Role::server);
  for (const Range role : {Range{servers, ranks}, Range{0, servers}}) {
    for (std::size_t i = 0; i < own.size() && !role.empty(); ++i) {
      fmt::print(" {:>9.1f}", std::ranges::max(std::span(all).subspan(i * ranks + role.begin, role.size())));
    }
  }
  fmt::print("\n");
}

int launch_all(std::vector<std::string> sizes) {
  if (const auto why = testing::Hosts::unavailable()) throw std::runtime_error(*why);
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  if (sizes.empty()) sizes = {"2", "4", "8", "16", "32", "64"};
  fmt::print("{:<22} {:>29} {:>29}\n", "", "a worker, for each push", "a server, for each step");
  fmt::print("mode       ranks hosts{0}{0}\n", "  messages  MiB sent  MiB held");
  for (const std::string& size : sizes) {
    const int ranks = std::stoi(size);
    const int host_count = std::min(ranks, kMostHosts);
    const testing::Hosts hosts({.count = host_count, .shm_size = "1g"});
    std::vector<int> ranks_by_host(host_count);
    for (int rank = 0; rank < ranks; ++rank) ++ranks_by_host[rank % host_count];
    for (const char* mode : {"allreduce", "bsp", "asp"}) {
      const auto outcome = run(hosts.on_ranks(
          ranks_by_host,
          {.argv = {program, mode}, .environment = {{"OMP_NUM_THREADS", "1"}}, .timeout = std::chrono::minutes(10)}));
      if (outcome.status != 0) throw std::runtime_error(outcome.err);
      fmt::print("{}", outcome.out);
    }
  }
  return 0;
}

}  // namespace
}  // namespace windlass

int main(int argc, char** argv) {
  using windlass::SyncMode;
  return windlass::run_ranks([&](windlass::Cluster& cluster) {
    if (cluster.everyone().size() == 1) return windlass::launch_all({argv + 1, argv + argc});
    const std::string_view mode = argv[1];
    windlass::measure(cluster,
                      mode == "asp"   ? SyncMode::asp
                      : mode == "bsp" ? SyncMode::bsp
                                      : SyncMode::allreduce,
                      argv[1]);
    return 0;
  });
}
