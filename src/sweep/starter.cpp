#include "sweep/starter.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>

#include <span>

#include "base/portable.hpp"
#include "cluster/launcher.hpp"
#include "cluster/placement.hpp"
#include "launch/script.hpp"
#include "storage/local_file.hpp"

namespace windlass::sweep {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kTimeToEnd = 10s;

bool asks_to_stop(int signal) { return signal != 0 && signal != SIGCHLD; }

/// Its arguments are the number of ranks, the CPUs of each if they are pinned, and the command. PyTorch and others
/// look for these variables.
std::string rank_script() {
  return fmt::format(R"(rank={}
if (($1 > 1)); then
  export RANK=$rank WORLD_SIZE=$1 LOCAL_RANK=${{OMPI_COMM_WORLD_LOCAL_RANK:-${{MPI_LOCALRANKID:-${{SLURM_LOCALID:-0}}}}}}
fi
cpus=($2)
shift 2
exec ${{cpus:+taskset -c ${{cpus[rank]}}}} "$@")",
                     launch::kRankInShell);
}

/// Empty if the point does not fit. A GPU's worker is better left near its GPU, wherever that is.
std::string cpus_by_rank(const SweepPoint& point) {
  const std::vector<int> cores = local_placement().cores;
  if (point.device != "cpu" || !fits(point, static_cast<int>(cores.size()))) return "";
  std::string lists;
  std::span<const int> left = cores;
  for (int rank = 0; rank < point.servers + point.workers; ++rank) {
    const int count = rank < point.servers ? 1 : point.threads;
    lists += fmt::format("{} ", fmt::join(left.first(count), ","));
    left = left.subspan(count);
  }
  return lists;
}

}  // namespace

launch::Request request_for(const SweepOptions& options, const SweepPoint& point) {
  launch::Request request = options.job;
  request.shape = {point.workers, point.servers};
  request.local = is_local(options);
  request.worker.cores = point.threads;
  request.server = request.worker;
  request.worker.gpus = point.device == "cpu" ? 0 : 1;
  if (!options.as_slurm_jobs) request.server.gpus = request.worker.gpus;  // the user's allocation has one kind of task
  request.server.partition = options.server_partition.value_or(request.worker.partition);
  const int per_node = options.ranks_per_node.value_or(options.as_slurm_jobs ? 0 : count_in("SLURM_NTASKS_PER_NODE"));
  if (per_node > 0)
    request.nodes = ceil_div(request.has_unlike_roles() ? point.workers : request.shape.ranks(), per_node);
  return request;
}

Words Starter::launcher_for(const SweepPoint& point) const {
  const int ranks = point.workers + point.servers;
  Words words = options_.launcher;
  if (!words.empty()) {
    words.insert(words.end(), {"-n", std::to_string(ranks)});
  } else if (ranks > 1 || !is_local(options_)) {
    const launch::Request request = request_for(options_, point);
    words = launch::launcher_command(request, launch::choose_site(request, false));
  }
  words.insert(words.end(), {"bash", "-c", rank_script(), "windlass-sweep", std::to_string(ranks),
                             is_local(options_) ? cpus_by_rank(point) : ""});
  return words;
}

Starter::Ending Starter::run(const SweepPoint& point, const Words& command, const std::filesystem::path& log) const {
  Words words = launcher_for(point);
  words.insert(words.end(), command.begin(), command.end());
  const storage::LocalFile output(log, O_WRONLY | O_CREAT | O_APPEND);
  const auto start = Clock::now();
  const auto seconds = [&] { return std::chrono::duration<double>(Clock::now() - start).count(); };
  launch::Child child(words, output.descriptor(), output.descriptor(), /*detached=*/true);
  bool interrupted = false;
  while (!child.status() && !interrupted && seconds() < options_.limit_seconds)
    interrupted = asks_to_stop(signals_.next(1s));
  // Slurm signals all of a job's processes, and the child may be the first to act.
  interrupted = interrupted || asks_to_stop(signals_.next(0s));
  if (child.status() && !interrupted) return {*child.status(), seconds()};

  killpg(child.id(), SIGTERM);
  for (const auto deadline = Clock::now() + kTimeToEnd; !child.status() && Clock::now() < deadline;)
    signals_.next(100ms);
  killpg(child.id(), SIGKILL);
  const int status = child.wait();
  if (interrupted) throw Interrupted();
  return {status, seconds(), true};
}

void Starter::pause(std::chrono::milliseconds time) const {
  for (const auto end = Clock::now() + time; Clock::now() < end;) {
    if (asks_to_stop(signals_.next(100ms))) throw Interrupted();
  }
}

}  // namespace windlass::sweep
