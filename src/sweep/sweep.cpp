#include "sweep/sweep.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "checkpoint/records.hpp"
#include "checkpoint/run_state.hpp"
#include "launch/job_state.hpp"
#include "launch/script.hpp"
#include "report/report.hpp"
#include "report/sweep_files.hpp"
#include "storage/url.hpp"
#include "sweep/slurm_jobs.hpp"

namespace windlass::sweep {
namespace {

namespace fs = std::filesystem;

/// Without the queries of URLs, or values that may be secrets.
std::string shown(const Words& command) {
  Words words;
  for (const std::string& word : command) {
    const auto value = storage::scheme_of(word).empty() ? word.find('=') + 1 : 0;
    const std::string name = word.substr(0, value);
    const bool is_secret = value > 0 && launch::is_secret(name);
    words.push_back(
        as_text(launch::shell_word(name + (is_secret ? "HIDDEN" : storage::public_name(word.substr(value))))));
  }
  return fmt::to_string(fmt::join(words, " "));
}

std::string version_of(const std::string& file) {
  return storage::file_info(file).value_or(storage::FileInfo{}).version;
}

/// All that makes trials comparable, apart from their points.
std::map<std::string, std::string> definition_of(const SweepOptions& options, const Workload& workload) {
  std::map<std::string, std::string> definition{
      {"train", shown(workload.arguments)},
      {"--staleness", workload.sync.staleness ? std::to_string(*workload.sync.staleness) : "default"},
      {"length", workload.steps ? counted(*workload.steps, "step") : fmt::format("{} s", options.seconds)},
      {"--launch-by", shown(options.launcher)},
      {"--ranks-per-node", options.ranks_per_node ? std::to_string(*options.ranks_per_node) : "default"},
      {"place", is_local(options) ? launch::this_host() : "partition " + options.job.worker.partition},
      {"version of windlass", version_of(options.own_command.front())}};
  for (const std::string& file : workload.files) definition["version of " + shown({file})] = version_of(file);
  for (const Peer& peer : workload.peers) definition["peer " + peer.name] = shown(peer.command);
  return definition;
}

/// A sweep may grow by points, rounds and peers, but its trials must not mix with those of another command.
void claim_folder(const SweepOptions& options, const Workload& workload, bool has_trials) {
  const std::string file = fs::path(options.out) / workload.name / "workload.json";
  auto definition = definition_of(options, workload);
  if (has_trials && storage::exists(file)) {
    const auto earlier = read_record(file, [](const Json& json) { return json.get<decltype(definition)>(); });
    for (const auto& [name, value] : earlier) {
      if (const auto now = definition.emplace(name, value).first; now->second != value) {
        refuse("{} holds another sweep of {}, whose {} is `{}` and not `{}`: choose another --out", options.out,
               workload.name, name, value, now->second);
      }
    }
  }
  storage::write_file(file, text_of(definition, kIndented), storage::IfExists::replace);
}

bool holds_trials(const fs::path& folder) {
  return fs::is_directory(folder) &&
         std::ranges::any_of(fs::recursive_directory_iterator(folder),
                             [](const auto& entry) { return entry.path().filename() == "trial.json"; });
}

/// The folder's files are written anew, and must not lose what they have.
void require_earlier_points(const SweepOptions& options, std::span<const PointRunner> points) {
  if (!report::is_sweep(options.out)) return;
  const report::SweepRecord earlier = report::read_sweep(options.out);
  for (const report::Result& result : earlier.results) {
    if (result.trials.empty() || std::ranges::count(points, result.point, &PointRunner::point) > 0) continue;
    refuse("{} holds {} in {} scaling, which this command lacks: ask for that point too, or choose another --out",
           options.out, result.point.folder(), result.point.scaling);
  }
}

std::string choose_folder(const std::string& out) {
  if (storage::is_remote(out)) refuse("--out {}: a sweep's folder must be on a file system", storage::public_name(out));
  if (!out.empty() && storage::exists(storage::join(out, "cluster.json"))) refuse("--out {}: holds a run", out);
  if (!out.empty()) return storage::local_path(out);
  int number = 1;
  while (storage::exists(fmt::format("runs/sweep-{}", number))) ++number;
  return fmt::format("runs/sweep-{}", number);
}

/// Each round visits all of a workload's points, so that a machine's drift touches them alike.
void run_here(const SweepOptions& options, std::span<const PointRunner> points, const Starter& starter) {
  for (const PointRunner& point : points) point.forget_failures();
  for (const Workload& workload : options.workloads) {
    for (int round = 1; round <= options.rounds; ++round) {
      for (const PointRunner& point : points) {
        if (point.point().workload == workload.name) point.run_round(round, starter);
      }
    }
  }
}

/// Returns whether all points have their trials.
bool publish(const SweepOptions& options, std::span<const PointRunner> points) {
  report::SweepRecord record{options.out};
  for (const PointRunner& point : points) point.collect(record);

  for (const Workload& workload : options.workloads)
    record.commands[workload.name] = "train " + shown(workload.arguments);
  report::write_sweep(options.out, record);
  const std::string page = report::write_report({options.out}).location;
  fmt::print("{}", text_table(results_table(record), report::kTextColumns));
  for (const std::string& note : result_notes(record)) fmt::print("{}\n", note);
  fmt::print("Results are in {}, with sweep.json, sweep.csv and the plots beside it\n", page);
  return std::ranges::all_of(points, &PointRunner::is_complete);
}

}  // namespace

int run_sweep(SweepOptions options) {
  const Starter starter(options);
  options.out = choose_folder(options.out);
  settle_names(options.workloads);
  if (options.as_slurm_jobs) options.job.sbatch_options.insert(options.job.sbatch_options.begin(), "--exclusive");
  options.job.command = options.own_command;
  std::vector<PointRunner> points;
  for (const Workload& workload : options.workloads) {
    for (const SweepPoint& point : plan_points(options, workload)) {
      if (options.as_slurm_jobs) {
        launch::check(request_for(options, point));
        launch::choose_site(request_for(options, point), false);
      }
      if (options.only_point.empty() || options.only_point == point.folder())
        points.emplace_back(options, workload, point);
    }
  }

  try {
    if (!options.only_point.empty()) {
      run_here(options, points, starter);
      return std::ranges::all_of(points, &PointRunner::is_complete) ? 0 : 1;
    }
    require_earlier_points(options, points);
    for (const Workload& workload : options.workloads) {
      claim_folder(options, workload, holds_trials(fs::path(options.out) / workload.name));
      if (options.devices.empty() && workload.device.empty())
        fmt::print(stderr, "{}: timing on CPUs; --device cuda takes GPUs\n", workload.name);
    }
    options.as_slurm_jobs ? run_as_slurm_jobs(options, points, starter) : run_here(options, points, starter);
  } catch (const Interrupted&) {
    if (options.only_point.empty()) publish(options, points);
    fmt::print(stderr, "windlass: the sweep was interrupted; to continue, run the same command with --out {}\n",
               options.out);
    return kStoppedStatus;
  }
  return publish(options, points) ? 0 : 1;
}

}  // namespace windlass::sweep
