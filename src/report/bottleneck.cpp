#include "report/bottleneck.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/markup.hpp"

namespace windlass::report {
namespace {

constexpr double kLeastShareToBlame = 0.15;
constexpr double kLeastSecondsToBlameSetUp = 10;  // any run is mostly set-up if it is short enough

struct Cause {
  double seconds = 0;  // of the mean worker
  std::string name;
  std::string remedy;
};

/// In lockstep all wait for the slowest. In the other modes that is only an upper bound.
Cause straggler(const RunSummary& summary) {
  const RankRecord& slowest = summary.slowest();
  double seconds = 0;
  for (const RankRecord& worker : summary.workers) {
    const double idle = (slowest.seconds_per_batch() - worker.seconds_per_batch()) * worker.batches;
    seconds += std::min(idle, worker.seconds_in("waiting")) / static_cast<double>(summary.workers.size());
  }
  return {summary.sync == "asp" ? 0 : seconds,
          fmt::format("waiting for {} on {}, which is {:.1f} times as slow as the others,", slowest.name(),
                      slowest.host, slowest.seconds_per_batch() / summary.median_seconds_per_batch()),
          "Check that host, or try --sync asp or --backup-workers."};
}

/// What is left of the waiting, with the transfers.
Cause exchange(const RunRecord& run, double seconds) {
  const RunSummary& summary = *run.summary;
  double busiest_server = 0;
  for (const RankRecord& server : summary.servers)
    busiest_server = std::max(busiest_server, server.seconds_in("update"));
  if (busiest_server > seconds / 2) return {seconds, "waiting for the servers' updates", "Add servers, or use none."};
  if (run.hosts == 1) {
    return {seconds, "waiting for other ranks in steps of uneven length",
            "Try a larger batch, and cores that nothing else uses."};
  }
  return {
      seconds,
      run.link ? fmt::format("the network, at {} Gbit/s,", figure(run.link->bytes_per_second * 8e-9)) : "the network",
      "Try a larger batch, --wire bf16 or --push-every."};
}

std::string standing_of_unfinished(const RunRecord& run) {
  const std::string step = run.loss.empty() ? "before its first record" : "at step " + figure(run.loss.back().x);
  if (!run.failure.empty()) return fmt::format("The run failed {}: {}", step, run.failure);
  return fmt::format("The run was last recorded {} and has not finished{}. Its times by phase come at its end.", step,
                     run.checkpoint_step
                         ? fmt::format("; its newest checkpoint is of step {}", fmt::group_digits(*run.checkpoint_step))
                         : "");
}

}  // namespace

std::string name_bottleneck(const RunRecord& run) {
  if (!run.summary) return standing_of_unfinished(run);
  if (run.crowded) {
    return "The bottleneck is a lack of cores: the ranks have more threads than there are cores, so they take turns. "
           "Use fewer ranks or more cores.";
  }
  const auto seconds = [&](const char* phase) { return run.summary->mean_seconds_in(phase); };
  const Cause slowest = straggler(*run.summary);
  const std::vector<Cause> causes{
      {seconds("input"), "waiting for input", "Give each rank more cores or --cache, or convert the data to LMDB."},
      {seconds("update") + seconds("local_update"), "updating the weights", "Try a larger batch."},
      {seconds("validation"), "validation", "Validate less often, with --val-every."},
      {seconds("saving"), "saving", "Save less often, with --checkpoint-every, or to a faster disk."},
      {seconds("setup") > kLeastSecondsToBlameSetUp ? seconds("setup") : 0, "setting up",
       "That is fetching and indexing the data and compiling the net; a longer run pays it only once."},
      slowest,
      exchange(run, seconds("waiting") - slowest.seconds + seconds("push") + seconds("pull"))};
  double total = seconds("gradients");
  for (const Cause& cause : causes) total += cause.seconds;
  if (run.summary->samples == 0 || total <= 0) return "The run's last job took no steps.";

  const Cause& worst = *std::ranges::max_element(causes, {}, &Cause::seconds);
  if (worst.seconds >= kLeastShareToBlame * total) {
    return fmt::format("The bottleneck: {} takes {} of a worker's time. {}", worst.name, percent(worst.seconds / total),
                       worst.remedy);
  }
  return fmt::format(
      "The bottleneck is computation, as it should be: gradients take {} of a worker's time. More workers should help, "
      "and windlass inspect --profile shows the slowest layers.",
      percent(seconds("gradients") / total));
}

}  // namespace windlass::report
