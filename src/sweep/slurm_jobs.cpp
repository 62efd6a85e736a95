#include "sweep/slurm_jobs.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "launch/script.hpp"
#include "launch/slurm.hpp"
#include "storage/storage.hpp"

namespace windlass::sweep {
namespace {

namespace fs = std::filesystem;
namespace slurm = launch::slurm;
using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kLongestPause = 30s;

std::string script_for(const SweepOptions& options, const PointRunner& runner) {
  Words command = options.own_command;
  command.insert(command.begin() + 2, {"--point=" + folder_of(runner.point()), "--out=" + options.out});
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

/// The id of the point's job, which an interrupted sweep may have left in the queue.
std::string job_for(const SweepOptions& options, const PointRunner& runner) {
  const fs::path script = fs::absolute(runner.folder() / "job.sh");
  const std::string id_file = runner.folder() / "job.id";
  if (storage::exists(id_file)) {
    const std::string id = storage::read_file(id_file, 64);
    if (const auto job = slurm::find(id); job && !job->has_ended() && job->script == script) return id;
  }
  runner.forget_failures();
  storage::write_file(script.native(), script_for(options, runner), storage::IfExists::replace);
  std::string id = slurm::submit(script);
  storage::write_file(id_file, id, storage::IfExists::replace);
  return id;
}

}  // namespace

void run_as_slurm_jobs(const SweepOptions& options, std::span<const PointRunner> points, const Starter& starter) {
  std::map<fs::path, std::pair<const PointRunner*, std::string>> jobs;
  for (const PointRunner& runner : points) {
    if (runner.is_complete() || jobs.contains(runner.folder())) continue;
    const std::string& id = (jobs[runner.folder()] = {&runner, job_for(options, runner)}).second;
    fmt::print(stderr, "{}: job {}\n", folder_of(runner.point()), id);
  }
  if (!jobs.empty())
    fmt::print(stderr, "Waiting. Ctrl-C leaves the jobs queued, and the same command collects them.\n");
  for (std::chrono::milliseconds pause = 500ms; !jobs.empty(); pause = std::min(pause * 11 / 10, kLongestPause)) {
    starter.pause(pause);
    std::erase_if(jobs, [](const auto& entry) {
      const auto& [runner, id] = entry.second;
      const auto job = slurm::find(id);
      if (job && !job->has_ended()) return false;
      runner->note_failure(fmt::format("job {} ended{} before its trials had; see {}/job.log", id,
                                       job ? " as " + job->state : "", runner->folder().string()));
      fmt::print(stderr, "{}: {}\n", folder_of(runner->point()), runner->is_complete() ? "done" : "failed");
      return true;
    });
  }
}

}  // namespace windlass::sweep
