#include "cluster/survey.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <optional>
#include <set>

#include "base/environment.hpp"
#include "cluster/fabric.hpp"
#include "cluster/hardware.hpp"
#include "cluster/launcher.hpp"

namespace windlass {
namespace {

constexpr std::string_view kWhat = "the survey of the job";
constexpr std::size_t kFirstProbeBytes = std::size_t{256} << 10U;
constexpr std::size_t kLastProbeBytes = std::size_t{32} << 20U;
constexpr double kLongEnoughSeconds = 0.03;
constexpr int kEchoes = 8;

// A list, since other variables of these libraries can hold keys.
constexpr std::array kTransportVariables{"OMPI_MCA_pml",
                                         "OMPI_MCA_btl",
                                         "OMPI_MCA_mtl",
                                         "OMPI_MCA_osc",
                                         "OMPI_MCA_btl_tcp_if_include",
                                         "UCX_TLS",
                                         "UCX_NET_DEVICES",
                                         "FI_PROVIDER",
                                         "I_MPI_FABRICS",
                                         "I_MPI_OFI_PROVIDER",
                                         "MPIR_CVAR_CH4_NETMOD",
                                         "NCCL_NET",
                                         "NCCL_NET_PLUGIN",
                                         "NCCL_IB_DISABLE",
                                         "NCCL_IB_HCA",
                                         "NCCL_SOCKET_IFNAME"};

using Text = std::array<char, 160>;

Text packed(const std::string& text) {
  Text bytes{};
  text.copy(bytes.data(), bytes.size() - 1);
  return bytes;
}

/// What each rank tells the first worker.
struct Card {
  Text device;
  Text processor;
  Text machine;  // hosts that are containers or namespaces of one machine have the same
  Text fabric;
  Text nccl_fix;
  int threads;
  int bound_cpus;  // hardware threads, as Slurm counts
  int granted_cpus;
  std::optional<HostLink> link;
};

template <typename T>
void post_value(const Group& group, const T& value, int member) {
  group.post(std::as_bytes(std::span(&value, 1)), member, kWhat);
}

template <typename T>
T collect_value(const Group& group, int member) {
  T value{};
  group.collect(std::as_writable_bytes(std::span(&value, 1)), member, kWhat);
  return value;
}

/// The seconds from asking for a message of the buffer's size to having it.
double time_probe(const Group& group, int sender, std::span<std::byte> buffer) {
  post_value(group, buffer.size(), sender);
  collect_value<char>(group, sender);  // it has its buffer
  const auto start = std::chrono::steady_clock::now();
  post_value(group, char{}, sender);
  group.collect(buffer, sender, kWhat);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The receiver asks for ever larger messages, until one takes long enough to time. The first is too short to tell,
/// since a rate limiter lets a burst pass at once.
HostLink receive_probes(const Group& group, int sender) {
  HostLink link{.from = sender, .to = group.index(), .latency_seconds = HUGE_VAL};
  const auto tcp_before = bytes_received_by_tcp();
  std::vector<std::byte> buffer(1);
  for (int echo = 0; echo < kEchoes; ++echo)
    link.latency_seconds = std::min(link.latency_seconds, time_probe(group, sender, buffer) / 2);
  for (std::size_t bytes = kFirstProbeBytes; bytes <= kLastProbeBytes; bytes *= 2) {
    buffer.resize(bytes);
    const double seconds = time_probe(group, sender, buffer);
    link.bytes_per_second = static_cast<double>(bytes) / seconds;
    if (seconds > kLongEnoughSeconds && bytes > kFirstProbeBytes) break;
  }
  post_value(group, std::size_t{0}, sender);
  link.on_sockets = bytes_received_by_tcp() - tcp_before >= std::ssize(buffer) / 2;
  return link;
}

void send_probes(const Group& group, int receiver) {
  std::vector<std::byte> buffer;
  while (const auto bytes = collect_value<std::size_t>(group, receiver)) {
    buffer.resize(bytes);
    post_value(group, char{}, receiver);
    collect_value<char>(group, receiver);
    group.post(buffer, receiver, kWhat);
  }
}

/// Hosts pair off, and one that is left over hears from the first afterwards.
std::optional<HostLink> probe_network(const Cluster& cluster) {
  const JobLayout& layout = cluster.layout();
  const int hosts = layout.host_count();
  const int host = cluster.self().host_index;
  if (hosts == 1 || cluster.host().index() != 0) return std::nullopt;
  const auto leader = [&](int index) { return std::ranges::find(layout.ranks, index, &RankInfo::host_index)->rank; };
  if (host % 2 == 1) return receive_probes(cluster.everyone(), leader(host - 1));
  if (host + 1 == hosts) return receive_probes(cluster.everyone(), leader(0));
  send_probes(cluster.everyone(), leader(host + 1));
  if (host == 0 && hosts % 2 == 1) send_probes(cluster.everyone(), leader(hosts - 1));
  return std::nullopt;
}

Card own_card(const Cluster& cluster, const RankSetup& own) {
  cpu_set_t bound{};
  // OpenMP's own binding narrows this thread's, and a heterogeneous job has no one count.
  const bool comparable = environment_variable("OMP_PROC_BIND").empty() && environment_variable("OMP_PLACES").empty() &&
                          environment_variable("SLURM_HET_SIZE").empty() &&
                          sched_getaffinity(0, sizeof bound, &bound) == 0;
  const std::string fabric = fast_fabric();
  return {.device = packed(own.device),
          .processor = packed(processor_name()),
          .machine = packed(machine_id()),
          .fabric = packed(fabric),
          .nccl_fix = packed(own.uses_nccl && cluster.layout().host_count() > 1 ? why_nccl_uses_sockets(fabric) : ""),
          .threads = own.threads,
          .bound_cpus = CPU_COUNT(&bound),
          .granted_cpus = comparable ? count_in("SLURM_CPUS_PER_TASK") : 0,
          .link = probe_network(cluster)};
}

bool is_crowded(const JobLayout& layout, const std::vector<Card>& cards) {
  std::map<Text, std::set<int>> cores;
  std::map<Text, std::size_t> threads;
  for (const RankInfo& rank : layout.ranks) {
    const Card& card = cards[rank.rank];
    cores[card.machine].insert(rank.cores.begin(), rank.cores.end());
    threads[card.machine] += rank.role == Role::worker ? card.threads : 1;
  }
  return std::ranges::any_of(cores,
                             [&](const auto& machine) { return threads[machine.first] > machine.second.size(); });
}

std::string more_cores() {
  if (environment_variable("SLURM_JOB_ID").empty()) return "mpirun --bind-to none, or --map-by slot:PE=N";
  return "give srun its own --cpus-per-task, or mpirun --bind-to none";
}

/// Each kind is reported once, for the first rank that shows it.
std::vector<std::string> warnings_from(const JobLayout& layout, const std::vector<Card>& cards) {
  std::map<int, std::string> by_kind;
  for (const RankInfo& rank : layout.ranks) {
    const Card& card = cards[rank.rank];
    const auto cores = std::ssize(rank.cores);
    if (rank.role == Role::worker && card.threads > cores) {
      by_kind.emplace(
          0, fmt::format("{} threads share {} core{} on {}: lower --threads, or give each rank more cores ({})",
                         card.threads, cores, cores == 1 ? "" : "s", to_string(rank), more_cores()));
    } else if (rank.role == Role::worker && card.granted_cpus > card.bound_cpus) {
      by_kind.emplace(0, fmt::format("Slurm granted each task {} CPUs, but {} is bound to {}: {}", card.granted_cpus,
                                     to_string(rank), card.bound_cpus, more_cores()));
    }
    if (card.link && card.link->on_sockets && card.fabric.front() != 0 && cards[card.link->from].fabric.front() != 0) {
      by_kind.emplace(
          1, fmt::format(
                 "MPI uses sockets between {} and {}, which have {}: load the site's MPI and build with it, and unset "
                 "OMPI_MCA_pml, OMPI_MCA_btl, UCX_TLS and FI_PROVIDER",
                 layout.ranks[card.link->from].host, rank.host, card.fabric.data()));
    }
    if (card.nccl_fix.front() != 0) {
      by_kind.emplace(2, fmt::format("NCCL will use sockets on {}, which has {}: {}", rank.host, card.fabric.data(),
                                     card.nccl_fix.data()));
    }
  }
  if (const int tasks = count_in("SLURM_NTASKS"); tasks > 1 && !started_by_launcher()) {
    by_kind.emplace(3,
                    fmt::format("Slurm granted {} tasks, but this is one rank: start it with srun or mpirun", tasks));
  }
  std::vector<std::string> warnings;
  warnings.reserve(by_kind.size());
  for (auto& [kind, warning] : by_kind) warnings.push_back(std::move(warning));
  return warnings;
}

}  // namespace

std::string Survey::network() const {
  if (links.empty()) return "";
  const HostLink& slowest = *std::ranges::min_element(links, {}, &HostLink::bytes_per_second);
  return fmt::format("{}{:.3g} Gbit/s between hosts, over {}", links.size() > 1 ? "at least " : "",
                     slowest.bytes_per_second * 8e-9, slowest.on_sockets ? "sockets" : "the fabric");
}

Survey survey_job(const Cluster& cluster, const RankSetup& own) {
  const Group& everyone = cluster.everyone();
  const int first_worker = cluster.layout().count(Role::server);
  const Card card = own_card(cluster, own);
  std::vector<Card> cards;
  if (everyone.index() != first_worker) post_value(everyone, card, first_worker);
  for (int rank = 0; everyone.index() == first_worker && rank < everyone.size(); ++rank) {
    cards.push_back(rank == first_worker ? card : collect_value<Card>(everyone, rank));
  }
  if (cards.empty()) return {};

  Survey survey{.library = mpi_library(),
                .versions = {{"system", system_version()}},
                .crowded = is_crowded(cluster.layout(), cards),
                .warnings = warnings_from(cluster.layout(), cards)};
  for (const char* name : kTransportVariables) {
    if (!environment_variable(name).empty()) survey.settings[name] = environment_variable(name);
  }
  for (const Card& each : cards) {
    survey.ranks.push_back({.device = each.device.data(),
                            .threads = each.threads,
                            .processor = each.processor.data(),
                            .fabric = each.fabric.data()});
    if (each.link) survey.links.push_back(*each.link);
  }
  return survey;
}

}  // namespace windlass
