#include "sweep/slurm_jobs.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <memory>

#include "launch/script.hpp"
#include "launch/slurm.hpp"
#include "storage/storage.hpp"

namespace windlass::sweep {
namespace {

namespace fs = std::filesystem;
namespace slurm = launch::slurm;
using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kLongestPause = 30s;
constexpr int kMostSilences = 20;

std::string script_for(const SweepOptions& options, const PointRunner& runner) {
  Words command = options.own_command;
  command.insert(command.begin() + 2, {"--point=" + runner.point().folder(), "--out=" + options.out});
  std::ranges::transform(command, command.begin(), launch::shell_word);
  return fmt::format(R"(#!/bin/bash
# Written by `windlass sweep`. Its jobs have whole nodes and run one at a time, so that none disturbs another.
#SBATCH --job-name=windlass-sweep
#SBATCH --dependency=singleton
#SBATCH --output=/dev/null
{}
set -e
cd {}
exec {} >>{} 2>&1
)",
                     launch::resource_header(request_for(options, runner.point())),
                     launch::shell_word(fs::current_path().native()), fmt::join(command, " "),
                     launch::shell_word((runner.folder() / "job.log").native()));
}

/// The command may have a signed URL, and a sweep's folder is made to be shared. Slurm keeps its own copy.
std::string submit_privately(const fs::path& script, const std::string& text) {
  storage::write_file(script.native(), "", storage::IfExists::replace);
  fs::permissions(script, fs::perms::owner_read | fs::perms::owner_write);
  const std::unique_ptr<const char, int (*)(const char*)> removal(script.c_str(), unlink);
  storage::append(script.native(), text);
  return slurm::submit(script);
}

/// The id of the point's job, which an interrupted sweep may have left in the queue.
std::string job_for(const SweepOptions& options, const PointRunner& runner) {
  const fs::path script = fs::absolute(runner.folder() / "job.sh");
  const std::string id_file = runner.folder() / "job.id";
  if (storage::exists(id_file)) {
    const std::string id = storage::read_file(id_file, 64);
    if (const auto job = slurm::find(id); job && !job->has_ended() && job->script == script) return id;
  }
  runner.forget_failures();
  std::string id = submit_privately(script, script_for(options, runner));
  storage::write_file(id_file, id, storage::IfExists::replace);
  return id;
}

bool has_ended(const PointRunner& runner, const std::string& id) {
  const auto job = slurm::find(id);
  if (job && !job->has_ended()) return false;
  runner.note_failure(fmt::format("job {} ended{} before its trials had; see {}/job.log", id,
                                  job ? " as " + job->state : "", runner.folder().string()));
  fmt::print(stderr, "{}: {}\n", runner.point().folder(), runner.is_complete() ? "done" : "failed");
  return true;
}

}  // namespace

void run_as_slurm_jobs(const SweepOptions& options, std::span<const PointRunner> points, const Starter& starter) {
  std::map<fs::path, std::pair<const PointRunner*, std::string>> jobs;
  for (const PointRunner& runner : points) {
    if (runner.is_complete() || jobs.contains(runner.folder())) continue;
    const std::string& id = (jobs[runner.folder()] = {&runner, job_for(options, runner)}).second;
    fmt::print(stderr, "{}: job {}\n", runner.point().folder(), id);
  }
  if (jobs.empty()) return;
  fmt::print(stderr, "Waiting. Ctrl-C leaves the jobs queued, and the same command with --out {} collects them.\n",
             options.out);
  int silences = 0;
  for (std::chrono::milliseconds pause = 500ms; !jobs.empty(); pause = std::min(pause * 11 / 10, kLongestPause)) {
    starter.pause(pause);
    try {
      std::erase_if(jobs, [](const auto& job) { return has_ended(*job.second.first, job.second.second); });
      silences = 0;
    } catch (const std::runtime_error&) {  // a busy controller does not always answer
      if (++silences == kMostSilences) throw;
    }
  }
}

}  // namespace windlass::sweep
