#include "sweep/plan.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "cluster/launcher.hpp"
#include "cluster/placement.hpp"

namespace windlass::sweep {
namespace {

constexpr std::size_t kMostPoints = 10'000;
constexpr std::size_t kMostNameBytes = 64;
constexpr int kThreadsBesideAGpu = 4;
constexpr std::int64_t kRecords = 20;  // of the loss, in a trial

template <typename T>
std::set<T> axis(const std::vector<T>& given, const T& otherwise) {
  return given.empty() ? std::set{otherwise} : std::set(given.begin(), given.end());
}

int local_cores() { return static_cast<int>(local_placement().cores.size()); }

/// A GPU's worker needs cores to read and decode its samples.
int default_threads(const SweepOptions& options, const std::string& device) {
  const int granted = options.as_slurm_jobs ? 0 : count_in("SLURM_CPUS_PER_TASK");
  return granted > 0 ? granted : device == "cpu" ? 1 : kThreadsBesideAGpu;
}

std::set<int> worker_counts(const SweepOptions& options, int threads, int servers) {
  if (!options.workers.empty()) return {options.workers.begin(), options.workers.end()};
  const int tasks = options.as_slurm_jobs ? 0 : count_in("SLURM_NTASKS");
  if (tasks == 0 && !is_local(options)) refuse("give the numbers of --workers, as in --workers 1,2,4,8");
  const int most = is_local(options) ? (local_cores() - servers) / threads : tasks - servers;
  std::set<int> counts{std::max(most, 1)};
  for (int count = 1; count < most; count *= 2) counts.insert(count);
  return counts;
}

/// Allreduce goes with no servers, and every other mode with each count above 0.
std::set<std::pair<SyncMode, int>> modes_and_servers(const SweepOptions& options, const Workload& workload) {
  std::set<int> servers = axis(options.servers, workload.servers);
  std::set<SyncMode> modes(options.modes.begin(), options.modes.end());
  for (const int count : servers) {
    if (options.modes.empty())
      modes.insert(count == 0 ? SyncMode::allreduce : workload.sync.mode.value_or(SyncMode::bsp));
  }
  if (options.modes.empty() && options.servers.empty() && workload.sync.mode) modes = {*workload.sync.mode};
  servers.erase(0);
  if (servers.empty() && options.servers.empty()) servers.insert(1);
  if (!options.servers.empty() && !servers.empty() && modes == std::set{SyncMode::allreduce})
    refuse("--servers {}: allreduce has none; add bsp, ssp or asp to --sync", *servers.begin());

  std::set<std::pair<SyncMode, int>> pairs;
  for (const SyncMode mode : modes) {
    for (const int count : mode == SyncMode::allreduce || servers.empty() ? std::set{0} : servers)
      pairs.emplace(mode, count);
  }
  return pairs;
}

std::vector<SweepPoint> layouts(const SweepOptions& options, const Workload& workload, const std::string& device) {
  const std::set<int> thread_counts =
      axis(options.threads, workload.threads.value_or(default_threads(options, device)));
  const int cores = local_cores();
  std::vector<SweepPoint> points;
  for (const auto& [mode, servers] : modes_and_servers(options, workload)) {
    for (const int threads : thread_counts) {
      for (const int workers : worker_counts(options, threads, servers)) {
        const SweepPoint point{workload.name, "", device, to_string(mode), workers, servers, threads};
        if (options.skip_crowded && is_local(options) && !fits(point, cores)) continue;
        SyncOptions sync = workload.sync;
        sync.mode = mode;
        if (mode != SyncMode::ssp) sync.staleness.reset();
        choose_sync_rule(sync, servers, workers);
        points.push_back(point);
        if (points.size() > kMostPoints) refuse("a sweep has at most {} layouts", kMostPoints);
      }
    }
  }
  if (points.empty()) refuse("--skip-crowded leaves no point on these {} cores", cores);
  return points;
}

// A worker's batch is the command's own at the smallest number of threads, and grows with them on CPUs.
std::int64_t global_batch_at(const SweepPoint& point, const Workload& workload, const SweepPoint& smallest) {
  const std::int64_t first = workload.global_batch.value_or(workload.batch * smallest.workers);
  const std::int64_t batch = point.scaling == "weak" ? first * point.processors() / smallest.processors() : first;
  if (batch < point.workers) {
    refuse("{}: a global batch of {} leaves some of {} workers without a sample; give train a larger --global-batch",
           workload.name, batch, point.workers);
  }
  return batch;
}

std::string fit_for_a_file(std::string name) {
  name.resize(std::clamp<std::size_t>(name.size(), 1, kMostNameBytes));
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  return name;
}

}  // namespace

bool is_local(const SweepOptions& options) {
  return !options.as_slurm_jobs && options.launcher.empty() && environment_variable("SLURM_JOB_ID").empty();
}

bool fits(const SweepPoint& point, int cores) {
  return point.servers + std::int64_t{point.workers} * point.threads <= cores;
}

std::vector<SweepPoint> plan_points(const SweepOptions& options, const Workload& workload) {
  std::vector<SweepPoint> points;
  for (const std::string& device :
       axis<std::string>(options.devices, workload.device.empty() ? "cpu" : workload.device)) {
    const std::vector<SweepPoint> on_device = layouts(options, workload, device);
    const SweepPoint smallest = std::ranges::min(on_device, {}, &SweepPoint::processors);
    for (const std::string& scaling : axis<std::string>(options.scalings, workload.global_batch ? "strong" : "weak")) {
      for (SweepPoint point : on_device) {
        point.scaling = scaling;
        point.global_batch = global_batch_at(point, workload, smallest);
        points.push_back(point);
      }
    }
  }
  return points;
}

Words train_options(const Workload& workload, const SweepPoint& point, std::int64_t steps) {
  Words words = workload.arguments;
  const auto add = [&](const char* name, const auto& value) { words.push_back(fmt::format("--{}={}", name, value)); };
  add("device", point.device);
  add("sync", point.sync);
  if (point.sync == "ssp" && workload.sync.staleness) add("staleness", *workload.sync.staleness);
  add("servers", point.servers);
  add("threads", point.threads);
  add("global-batch", point.global_batch);
  add("iters", steps);
  add("log-every", std::max<std::int64_t>(steps / kRecords, 1));
  add("keep", 0);
  words.emplace_back("--no-val");
  return words;
}

void settle_names(std::vector<Workload>& workloads) {
  std::set<std::string> taken;
  for (Workload& workload : workloads) {
    const std::string stem = workload.name = fit_for_a_file(workload.name);
    for (int number = 2; !taken.insert(workload.name).second; ++number)
      workload.name = fmt::format("{}-{}", stem, number);
    std::set<std::string> programs{report::kOurProgram};
    for (const Peer& peer : workload.peers) {
      if (peer.name != fit_for_a_file(peer.name) || !programs.insert(peer.name).second)
        refuse("peer {:?}: give each peer a name of its own, of letters, digits, - and _", peer.name);
    }
  }
}

}  // namespace windlass::sweep
