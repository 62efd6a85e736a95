#include <csignal>
#include <thread>

#include "base/fail.hpp"
#include "checkpoint/run_state.hpp"
#include "launch/commands.hpp"
#include "launch/job_state.hpp"
#include "launch/process.hpp"
#include "launch/slurm.hpp"

namespace windlass::launch {
namespace {

using namespace std::chrono_literals;

bool ends_within(const JobFolder& job, std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (auto pause = 100ms; state_of(job).alive; pause = std::min<std::chrono::milliseconds>(2 * pause, 2s)) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace

int cancel(const JobFolder& job, std::chrono::seconds patience) {
  const std::string name = job.path();
  JobState state = state_of(job);
  if (!state.alive) {
    fmt::print("{} has already ended: {}\n", name, state.word);
    return 0;
  }
  const bool local = !state.record.local_host.empty();
  if (local && state.record.local_host != this_host())
    refuse("{}: the job runs on {}; cancel it there", name, state.record.local_host);
  job.ask_to_cancel();

  // A job that is not training has nothing to save. One that starts to just now finds the request in its folder.
  const bool asks = (local || (state.word == "running" && job.record().phase == Phase::running)) && patience > 0s;
  if (asks && local) kill(std::stoi(job.id()), SIGUSR1);
  if (asks && !local) capture({"scancel", "--batch", "--signal=USR1", job.id()});  // fails if the job has just ended
  if (!asks || !ends_within(job, patience)) {
    if (asks)
      fmt::print(stderr, "windlass: warning: no checkpoint within {} s, so the job is ended without\n",
                 patience.count());
    if (local) kill(std::stoi(job.id()), SIGQUIT);
    if (!local) slurm::order({"scancel", job.id()});
    ends_within(job, 60s);
  }

  state = state_of(job);
  const auto& out = state.record.shape.out;
  const auto step = out.empty() || state.word == "done" ? std::nullopt : read_run_state(out).checkpoint_step;
  fmt::print("{}: {}{}\n", name, state.word,
             step ? fmt::format(", with a checkpoint at step {}; submit with --out {} to continue", *step, out) : "");
  return 0;
}

}  // namespace windlass::launch
