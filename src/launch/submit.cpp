#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <cstdio>
#include <thread>

#include "base/fail.hpp"
#include "launch/commands.hpp"
#include "launch/job_state.hpp"
#include "launch/process.hpp"
#include "launch/script.hpp"
#include "launch/slurm.hpp"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass::launch {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// The job inherits our environment, where no other user can read it.
void prepare_environment(const Request& request) {
  for (const auto& assignment : request.environment) {
    const auto equals = assignment.find('=');
    if (is_secret(assignment)) setenv(assignment.substr(0, equals).c_str(), assignment.substr(equals + 1).c_str(), 1);
  }
  // sbatch lets these variables override a script.
  for (const auto* name :
       {"SBATCH_JOB_NAME", "SBATCH_OUTPUT", "SBATCH_OPEN_MODE", "SBATCH_SIGNAL", "SBATCH_NO_REQUEUE"})
    unsetenv(name);
  if (!request.worker.partition.empty()) unsetenv("SBATCH_PARTITION");
  if (!request.account.empty()) unsetenv("SBATCH_ACCOUNT");
  if (request.minutes) unsetenv("SBATCH_TIMELIMIT");
}

/// Prints what is added to a file.
class Tail {
 public:
  Tail(const fs::path& path, FILE* stream) : file_(path, O_RDONLY | O_CREAT), stream_(stream) {}

  void print_news() const {
    std::array<char, 4096> bytes{};
    while (const auto count = file_.read(bytes.data(), bytes.size())) std::fwrite(bytes.data(), 1, count, stream_);
    std::fflush(stream_);
  }

 private:
  storage::LocalFile file_;
  FILE* stream_;
};

int report_failure(const JobFolder& job, const JobState& state, int status) {
  fmt::print(stderr, "windlass: {}: {}\n", job.path().string(),
             state.record.fault ? to_string(*state.record.fault) : state.word);
  return status;
}

/// Shows the first worker's log until the job ends. Ctrl-C cancels it, with a checkpoint; a second one, without.
int follow(const JobFolder& job, Child& supervisor, const JobShape& shape) {
  const Signals signals{SIGINT, SIGTERM, SIGCHLD};
  const std::array<Tail, 2> tails{Tail(job.rank_log(shape.servers), stdout), Tail(job.log(), stderr)};
  for (bool ended = false; !ended;) {
    const int signal = signals.next(100ms);
    if (signal == SIGINT || signal == SIGTERM) {
      const bool again = job.is_asked_to_cancel();
      job.ask_to_cancel();
      supervisor.signal(again ? SIGQUIT : SIGUSR1);
    }
    ended = supervisor.status().has_value();
    for (const Tail& tail : tails) tail.print_news();
  }
  const JobState state = state_of(job);
  return state.word == "failed" ? report_failure(job, state, *supervisor.status()) : *supervisor.status();
}

int wait_for_spec(const JobFolder& job) {
  constexpr int kLooksPerQuestion = 20;  // Slurm's controller is asked less often than the file system
  std::optional<JobState> ended;
  for (int look = 1;; ++look) {
    if (const auto spec = job.read(job.spec()); !spec.empty()) {
      fmt::print("{}", spec);
      return 0;
    }
    if (ended && ended->word == "done")
      refuse("{}: the job is done, with no spec: its run was finished already, or its program does not use Windlass",
             job.path().string());
    if (ended) return report_failure(job, *ended, 1);
    std::this_thread::sleep_for(200ms);
    if (look % kLooksPerQuestion != 0 && !job.record().has_ended()) continue;
    if (auto state = state_of(job); !state.alive) ended = std::move(state);
  }
}

}  // namespace

int submit(Request request, Submission how) {
  check(request);
  const bool dry_run = how == Submission::dry_run;
  Site site = choose_site(request, dry_run);
  const JobFolder job = JobFolder::next(request.name, !dry_run);
  site.job = job.path();
  if (request.adds_out) request.shape.out = job.path() / "run";
  const std::string script = job_script(request, site);
  if (dry_run) {
    fmt::print("{}", script);
    return 0;
  }

  JobFolder::write(job.script(), script);
  job.save({.shape = request.shape, .local_host = request.local ? this_host() : ""});
  prepare_environment(request);
  std::optional<Child> supervisor;
  try {
    if (request.local) {
      const storage::LocalFile log(job.log(), O_WRONLY | O_CREAT | O_APPEND);
      supervisor.emplace(std::vector<std::string>{"bash", job.script()}, log.descriptor(), log.descriptor(),
                         /*detached=*/true);
    }
    job.set_id(supervisor ? std::to_string(supervisor->id()) : slurm::submit(fs::absolute(job.script())));
  } catch (const InputError&) {
    fs::remove_all(job.path());
    throw;
  }

  fmt::print(how == Submission::wait || request.local ? stderr : stdout, "job {} is in {}; see `windlass status {}`\n",
             job.id(), job.path().string(), job.path().string());
  if (how == Submission::wait) return wait_for_spec(job);
  return supervisor ? follow(job, *supervisor, request.shape) : 0;
}

}  // namespace windlass::launch
