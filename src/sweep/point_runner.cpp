#include "sweep/point_runner.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>
#include <span>

#include "checkpoint/records.hpp"
#include "report/run_record.hpp"
#include "report/sweep_files.hpp"
#include "storage/lease.hpp"

namespace windlass::sweep {
namespace {

namespace fs = std::filesystem;
using report::kOurProgram;
using report::Trial;

constexpr std::int64_t kFewestSteps = 20;  // enough to see the loss fall
constexpr std::int64_t kPilotSteps = 12;
constexpr int kBadInput = 2;
constexpr const char* kTrialName = "trial.json";
constexpr const char* kPeerReportName = "peer.json";

/// The trial does not count.
struct Unsound : std::runtime_error {
  Unsound(const std::string& cause, bool bad_input = false) : std::runtime_error(cause), is_bad_input(bad_input) {}

  bool is_bad_input;
};

/// The last line that starts so; or, without a `start`, that is not empty.
std::string last_line(const fs::path& file, std::string_view start = "") {
  std::string found;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty() && line.starts_with(start)) found = line;
  }
  return found;
}

double run_afresh(const Starter& starter, const SweepPoint& point, const Words& command, const fs::path& folder) {
  fs::remove_all(folder);
  storage::make_folder(folder.native());
  const fs::path log = folder / "output.log";
  const auto ending = starter.run(point, command, log);
  if (ending.timed_out)
    throw Unsound(fmt::format("no end after {:.0f} s (--limit); see {}", ending.seconds, log.string()));
  if (ending.status == 0) return ending.seconds;
  constexpr std::string_view kOurError = "windlass: ";
  const std::string ours = last_line(log, kOurError);
  if (!ours.empty()) throw Unsound(ours.substr(kOurError.size()), ending.status == kBadInput);
  throw Unsound(fmt::format("status {}; see {}", ending.status, log.string()));
}

void require(std::string_view what, std::int64_t found, std::int64_t expected) {
  if (found != expected) throw Unsound(fmt::format("expected {} {}, but the run reports {}", expected, what, found));
}

Trial checked(Trial trial, std::span<const double> losses) {
  if (losses.empty() || !std::ranges::all_of(losses, [](double loss) { return std::isfinite(loss); }))
    throw Unsound("the loss is not finite");
  if (!(trial.steady_rate > 0 && std::isfinite(trial.steady_rate)))
    throw Unsound(fmt::format("the rate is {}", trial.steady_rate));
  const auto mean = [](std::span<const double> some) {
    return std::reduce(some.begin(), some.end()) / static_cast<double>(some.size());
  };
  trial.early_loss = mean(losses.first(std::clamp<std::size_t>(losses.size() / 4, 1, 3)));
  trial.late_loss = mean(losses.last(std::max<std::size_t>(losses.size() / 4, 1)));
  return trial;
}

std::string filled(std::string word, const std::map<std::string, std::string>& values) {
  for (const auto& [name, value] : values) {
    for (auto at = word.find(name); at != std::string::npos; at = word.find(name, at + value.size()))
      word.replace(at, name.size(), value);
  }
  return word;
}

}  // namespace

PointRunner::PointRunner(const SweepOptions& options, const Workload& workload, SweepPoint point)
    : options_(options),
      workload_(workload),
      point_(std::move(point)),
      folder_(fs::path(options.out) / point_.folder()) {}

// A peer has no servers, and gives all workers the same batch.
std::vector<std::string> PointRunner::programs() const {
  std::vector<std::string> names{kOurProgram};
  for (const Peer& peer : workload_.peers) {
    if (point_.servers == 0 && point_.global_batch % point_.workers == 0) names.push_back(peer.name);
  }
  return names;
}

fs::path PointRunner::trial_folder(const std::string& program, int round) const {
  return folder_ / fmt::format("{}-{}", program, round);
}

fs::path PointRunner::failure_file(const std::string& program) const { return folder_ / (program + ".failure"); }

bool PointRunner::has_trial(const std::string& program, int round) const {
  return fs::exists(trial_folder(program, round) / kTrialName);
}

bool PointRunner::is_complete() const {
  return std::ranges::all_of(programs(), [&](const std::string& program) {
    return has_trial(program, 1) && has_trial(program, options_.rounds);
  });
}

void PointRunner::run_round(int round, const Starter& starter) const {
  const storage::Lease lease(folder_);
  auto turns = programs();
  if (round % 2 == 0) std::ranges::reverse(turns);
  for (const std::string& program : turns) {
    if (has_trial(program, round) || fs::exists(failure_file(program))) continue;
    if (program != kOurProgram && !has_trial(kOurProgram, 1)) continue;  // which tells the point's hosts and cores
    const fs::path folder = trial_folder(program, round);
    const std::string place = fmt::format("{}, {}, round {}", point_.folder(), program, round);
    try {
      const Trial trial = program == kOurProgram
                              ? train(steps(starter), folder, starter)
                              : run_peer(*std::ranges::find(workload_.peers, program, &Peer::name), folder, starter);
      report::write_trial(folder / kTrialName, trial);
      fmt::print(stderr, "{}: {} samples/s\n", place, report::figure(trial.steady_rate));
    } catch (const Unsound& fault) {
      storage::write_file(failure_file(program).native(), as_text(fault.what()));
      if (fault.is_bad_input) refuse("{}: {}", place, fault.what());
      fmt::print(stderr, "{}: failed: {}\n", place, fault.what());
    }
  }
}

/// A short run finds how many steps fill the time. All rounds then take as many.
std::int64_t PointRunner::steps(const Starter& starter) const {
  if (workload_.steps) return *workload_.steps;
  const fs::path pilot = folder_ / "pilot";
  if (!fs::exists(pilot / kTrialName)) report::write_trial(pilot / kTrialName, train(kPilotSteps, pilot, starter));
  const double samples = options_.seconds * report::read_trial(pilot / kTrialName).steady_rate;
  return std::max<std::int64_t>(kFewestSteps, std::llround(samples / static_cast<double>(point_.global_batch)));
}

Trial PointRunner::train(std::int64_t steps, const fs::path& folder, const Starter& starter) const {
  Words command = train_options(workload_, point_, steps);
  command.insert(command.begin(), {options_.own_command.front(), "train", "--out=" + folder.string()});
  const double seconds = run_afresh(starter, point_, command, folder);
  const report::RunRecord run = report::read_run(folder);
  if (!run.summary) throw Unsound("the ranks ended, but left no finished run in " + folder.string());
  for (const std::string& model : storage::list(folder.native())) {
    if (model.starts_with("model")) fs::remove_all(folder / model);
  }

  const report::RunSummary& summary = *run.summary;
  require("workers", std::ssize(summary.workers), point_.workers);
  require("servers", std::ssize(summary.servers), point_.servers);
  require("threads", summary.threads, point_.threads);
  require("samples a step", summary.global_batch, point_.global_batch);
  require("steps", summary.steps, steps);
  Trial trial{.steady_rate = summary.steady_samples_per_second, .samples = summary.samples, .seconds = seconds};
  for (const auto* ranks : {&summary.workers, &summary.servers}) {
    for (const report::RankRecord& rank : *ranks) trial.peak_bytes = std::max(trial.peak_bytes, rank.peak_bytes);
  }
  std::vector<double> losses(run.loss.size());
  std::ranges::transform(run.loss, losses.begin(), &report::Point::y);
  return checked(trial, losses);
}

Trial PointRunner::run_peer(const Peer& peer, const fs::path& folder, const Starter& starter) const {
  const std::int64_t batch = point_.global_batch / point_.workers;
  Words command;
  for (const std::string& word : peer.command) {
    command.push_back(filled(word, {{"{batch}", std::to_string(batch)},
                                    {"{threads}", std::to_string(point_.threads)},
                                    {"{device}", point_.device},
                                    {"{seconds}", fmt::to_string(options_.seconds)},
                                    {"{folder}", fs::absolute(folder)}}));
  }
  const double seconds = run_afresh(starter, point_, command, folder);
  const std::string line = last_line(folder / "output.log", "{");
  if (line.empty()) throw Unsound(fmt::format("it printed no line of JSON; see {}/output.log", folder.string()));
  storage::write_file((folder / kPeerReportName).native(), line + '\n');
  try {
    return read_record(folder / kPeerReportName, [&](const Json& json) {
      require("workers", json.at("workers"), point_.workers);
      require("threads", json.at("threads"), point_.threads);
      require("samples for each worker", json.at("batch"), batch);
      const auto losses = json.at("losses").get<std::vector<double>>();
      return checked({.steady_rate = json.at("samples_per_second"),
                      .samples = static_cast<double>(std::ssize(losses) * point_.global_batch),
                      .seconds = seconds,
                      .peak_bytes = json.value("peak_bytes", 0.0)},
                     losses);
    });
  } catch (const InputError& error) {
    throw Unsound(error.what());
  }
}

void PointRunner::note_failure(const std::string& cause) const {
  for (const std::string& program : programs()) {
    if (!has_trial(program, options_.rounds) && !fs::exists(failure_file(program)))
      storage::write_file(failure_file(program).native(), cause);
  }
}

void PointRunner::forget_failures() const {
  for (const std::string& program : programs()) fs::remove(failure_file(program));
}

void PointRunner::collect(report::SweepRecord& record) const {
  report::Result result{.point = point_};
  if (has_trial(kOurProgram, 1)) {
    const report::RunRecord run = report::read_run(trial_folder(kOurProgram, 1), /*with_curves=*/false);
    if (!run.summary) refuse("{}: has lost its summary.json; remove that folder to time the point again", run.name);
    const auto written =
        std::chrono::file_clock::to_sys(fs::last_write_time(trial_folder(kOurProgram, 1) / kTrialName));
    record.platform.emplace("date", fmt::format("{:%F}", written));
    result.hosts = run.hosts;
    result.crowded = run.crowded;
    result.epoch_samples = static_cast<double>(run.summary->steps * point_.global_batch) / run.summary->epochs;
    record.platform.insert(run.platform.begin(), run.platform.end());
    if (point_.device != "cpu") record.platform.emplace("gpu", run.summary->device);
    if (run.link) record.platform.emplace("network", report::figure(run.link->bytes_per_second * 8e-9) + " Gbit/s");
  }
  for (const std::string& program : programs()) {
    report::Result& own = record.results.emplace_back(result);
    own.program = program;
    own.failure = last_line(failure_file(program));
    for (int round = 1; has_trial(program, round); ++round)
      own.trials.push_back(report::read_trial(trial_folder(program, round) / kTrialName));
    if (program == kOurProgram || own.trials.empty()) continue;
    record.platform[program] = read_record(trial_folder(program, 1) / kPeerReportName, [](const Json& json) {
      const Json version = json.value("version", Json("of no stated version"));
      return version.is_string() ? version.get<std::string>() : version.dump();
    });
  }
}

}  // namespace windlass::sweep
