#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "checkpoint/run_state.hpp"
#include "launch/commands.hpp"
#include "launch/job_state.hpp"
#include "launch/process.hpp"
#include "launch/slurm.hpp"
#include "storage/url.hpp"

namespace windlass::launch {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kBadInput = 2;
constexpr int kSignalled = 128;
constexpr auto kReminderPause = 5s;  // a launcher that is still starting can lose a signal
constexpr auto kLongestLinger = 5s;  // srun can hang after the ranks of a heterogeneous job have ended

void say(const std::string& news) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  fmt::print(stderr, "{:%F %T} {}\n", *localtime_r(&now, &parts), news);
}

/// How one start of the ranks ended.
struct Ending {
  int launcher_status = 0;
  std::vector<RankExit> exits;

  bool has(int status) const { return std::ranges::count(exits, status, &RankExit::status) > 0; }
};

class Supervisor {
 public:
  Supervisor(JobFolder job, const JobShape& shape, bool local) : job_(std::move(job)), local_(local) {
    id_ = local ? std::to_string(getpid()) : environment_variable("SLURM_JOB_ID");
    if (id_.empty()) refuse("this script is for sbatch; to run a job without Slurm, submit it with --local");
    if (job_.id() == id_) record_ = job_.record();  // otherwise the script has been submitted anew
    job_.set_id(id_);
    record_.shape = shape;
    record_.local_host = local ? this_host() : "";
  }

  int run(const std::vector<std::string>& launcher) {
    try {
      // Slurm itself has requeued the job, and the earlier supervisor had no say.
      if (record_.phase == Phase::running) count_progress(run_state(), false);
      std::optional<int> status;
      while (!status)
        status = job_.is_asked_to_cancel() ? cancelled() : is_out_of_restarts() ? give_up() : start_once(launcher);
      return *status;
    } catch (const std::exception& error) {
      record_.fault = {.cause = error.what()};
      return conclude(Phase::failed, error.what(), 1);
    }
  }

 private:
  /// Returns the exit status, or nothing to start again at once.
  std::optional<int> start_once(const std::vector<std::string>& launcher) {
    record_.step_at_start = run_state().checkpoint_step.value_or(-1);
    ++record_.starts;
    job_.prepare_start();
    conclude(Phase::running,
             fmt::format("start {} of job {}, with {} ranks", record_.starts, id_, record_.shape.ranks()), 0);
    const Ending ending = run_ranks(launcher);

    const RunState run = run_state();
    const bool all_succeeded = std::ranges::count(ending.exits, 0, &RankExit::status) == record_.shape.ranks();
    if (all_succeeded && (record_.shape.out.empty() || run.finished)) {
      record_.fault.reset();
      return conclude(Phase::done, "done", 0);
    }
    count_progress(run, ending.has(kStoppedStatus));
    if (job_.is_asked_to_cancel() || (local_ && terminated_)) return cancelled();
    if (!ending.has(kStoppedStatus) && !asked_to_stop_) {
      record_.fault = all_succeeded
                          ? Fault{.cause = "the ranks ended, but left no finished run in " + record_.shape.out}
                          : diagnose(ending);
      say(to_string(*record_.fault));
      const bool bad_input = ending.has(kBadInput) || ending.launcher_status == kBadInput;
      if (bad_input || all_succeeded)
        return conclude(Phase::failed, "a restart would not help", bad_input ? kBadInput : 1);
    }
    if (!local_ && !is_ours_to_requeue())
      return conclude(Phase::interrupted, "Slurm is ending or requeueing the job", kStoppedStatus);
    if (is_out_of_restarts()) return give_up();
    conclude(Phase::restarting,
             run.checkpoint_step ? fmt::format("restarting, from step {}", *run.checkpoint_step) : "restarting", 0);
    if (local_) return std::nullopt;
    slurm::order({"scontrol", "requeue", id_});
    return kStoppedStatus;
  }

  Ending run_ranks(const std::vector<std::string>& launcher) {
    setenv("WINDLASS_START", std::to_string(record_.starts).c_str(), 1);
    setenv("WINDLASS_SERVERS", std::to_string(record_.shape.servers).c_str(), 1);
    setenv("WINDLASS_RANKS", std::to_string(record_.shape.ranks()).c_str(), 1);
    Child child(launcher, STDOUT_FILENO, STDERR_FILENO);
    asked_to_stop_ = false;
    Clock::time_point next_reminder;
    auto last_rank_seen = Clock::now();
    while (!child.status()) {
      const int signal = signals_.next(1s);
      const auto now = Clock::now();
      terminated_ = terminated_ || signal == SIGTERM || signal == SIGINT;
      if ((terminated_ || signal == SIGUSR1) && !std::exchange(asked_to_stop_, true))
        say("asking the ranks for a checkpoint");
      if (asked_to_stop_ && now >= next_reminder) {
        child.signal(SIGUSR1);
        next_reminder = now + kReminderPause;
      }
      if (signal == SIGQUIT) child.signal(SIGTERM);  // `cancel` has lost its patience
      if (std::ssize(job_.exits(record_.starts)) < record_.shape.ranks()) last_rank_seen = now;
      if (now - last_rank_seen > kLongestLinger) child.signal(SIGKILL);
    }
    return {*child.status(), job_.exits(record_.starts)};
  }

  RunState run_state() const { return record_.shape.out.empty() ? RunState{} : read_run_state(record_.shape.out); }

  /// Without a run's folder to look into, a program's word that it has saved its work must do.
  void count_progress(const RunState& run, bool stopped_cleanly) {
    const bool advanced = record_.shape.out.empty()
                              ? stopped_cleanly
                              : run.checkpoint_step.value_or(-1) > std::max<std::int64_t>(record_.step_at_start, 0);
    record_.fruitless_starts = advanced ? 0 : record_.fruitless_starts + 1;
  }

  bool is_out_of_restarts() const { return record_.fruitless_starts > record_.shape.max_restarts; }

  /// To requeue a job that is being cancelled would bring it back to life.
  bool is_ours_to_requeue() const {
    const auto job = slurm::find(id_);
    return job && (job->state == "RUNNING" || job->reason == "TimeLimit");
  }

  /// A rank that a signal killed says nothing, and the others then report only that it is gone.
  Fault diagnose(const Ending& ending) const {
    const auto first = std::ranges::find_if(ending.exits, [](RankExit exit) { return exit.status != 0; });
    if (first != ending.exits.end() && first->status > kSignalled && first->status != kSignalled + SIGTERM) {
      const int signal = first->status - kSignalled;
      return {first->rank, fmt::format("ended by signal {} ({}){}", signal, strsignal(signal),
                                       signal == SIGKILL ? ", as when memory runs out" : "")};
    }
    for (int rank = 0; rank < record_.shape.ranks(); ++rank) {
      if (auto error = job_.error_of(rank, record_.starts); !error.empty()) return {rank, std::move(error)};
    }
    if (first != ending.exits.end()) {
      return {first->rank,
              fmt::format("ended with status {}; see {}", first->status, job_.rank_log(first->rank).string())};
    }
    return {.cause = fmt::format("the launcher ended with status {} before the ranks had; see {}",
                                 ending.launcher_status, job_.log().string())};
  }

  int give_up() {
    if (!record_.fault) record_.fault = {.cause = "the job is stopped each time before it can save a checkpoint"};
    return conclude(Phase::failed,
                    fmt::format("giving up after {} restarts without progress", record_.shape.max_restarts), 1);
  }

  int cancelled() {
    conclude(Phase::cancelled, "cancelled", 0);
    if (!local_) capture({"scancel", id_});  // so that Slurm's records say so too
    return kStoppedStatus;
  }

  int conclude(Phase phase, const std::string& news, int status) {
    say(news);
    record_.phase = phase;
    job_.save(record_);
    return status;
  }

  Signals signals_{SIGUSR1, SIGTERM, SIGINT, SIGQUIT, SIGCHLD};
  JobFolder job_;
  bool local_;
  std::string id_;
  JobRecord record_;
  bool asked_to_stop_ = false;
  bool terminated_ = false;
};

}  // namespace

int supervise(const JobShape& shape, bool local, const std::vector<std::string>& launcher) {
  const auto folder = environment_variable("WINDLASS_JOB");
  if (folder.empty() || launcher.empty()) refuse("supervise is for the scripts that `windlass submit` writes");
  return Supervisor(JobFolder(folder), shape, local).run(launcher);
}

}  // namespace windlass::launch
