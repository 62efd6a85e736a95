#include "report/run_record.hpp"

#include <algorithm>
#include <cmath>

#include "checkpoint/records.hpp"
#include "checkpoint/run_state.hpp"

namespace windlass::report {
namespace {

constexpr std::size_t kMaxMetricsBytes = std::size_t{1} << 30U;
constexpr std::int64_t kMostWeights = std::int64_t{1} << 34;

void require(bool is_possible, const std::string& what) {
  if (!is_possible) throw std::range_error(what + " has an impossible size");
}

/// JSON has null for what was not finite.
double number(const Json& value) { return value.is_null() ? NAN : value.get<double>(); }

Figures figures_of(const Json& object) {
  Figures figures;
  for (const auto& [name, value] : object.items()) figures[name] = number(value);
  return figures;
}

void take_metrics(const Json& line, RunRecord& run) {
  const double step = line.at("step");
  if (line.contains("validation")) {
    for (const auto& [name, value] : figures_of(line["validation"])) run.validation[name].push_back({step, value});
    return;
  }
  run.loss.push_back({step, number(line.at("loss"))});
  run.loss_by_time.push_back({line.at("seconds"), run.loss.back().y});
  run.throughput.push_back({step, number(line.at("samples_per_second"))});
}

// A line without its end is still being written.
void read_metrics(const std::string& location, RunRecord& run) {
  const std::string whole = storage::read_file(location, kMaxMetricsBytes);
  const std::string shown = storage::public_name(location);
  std::string_view text = whole;
  for (std::size_t line = 1, end = 0; (end = text.find('\n')) != std::string_view::npos; ++line) {
    parse_record(fmt::format("{}:{}", shown, line), text.substr(0, end),
                 [&](const Json& json) { take_metrics(json, run); });
    text.remove_prefix(end + 1);
  }
}

void take_fabric(const Json& fabric, RunRecord& run) {
  run.crowded = fabric.at("crowded");
  run.warnings = fabric.at("warnings").get<std::vector<std::string>>();
  run.platform = fabric.at("versions").get<std::map<std::string, std::string>>();
  const std::string library = fabric.at("mpi_library");
  run.platform["mpi"] = library.substr(0, library.find(", package"));
  for (const Json& rank : fabric.at("ranks")) {
    run.platform["processor"] = rank.at("processor");
    if (const std::string name = rank.at("fabric"); !name.empty()) run.platform["fabric"] = name;
  }
  for (const Json& entry : fabric.at("links")) {
    const LinkRecord link{entry.at("bytes_per_second"), entry.at("latency_seconds"),
                          entry.at("transport") == "sockets"};
    if (!run.link || link.bytes_per_second < run.link->bytes_per_second) run.link = link;
  }
}

StepProfile profile_of(const Json& step) {
  StepProfile profile{step.at("weights"), step.at("finished_from").get<std::vector<std::int64_t>>()};
  require(profile.weights > 0 && profile.weights <= kMostWeights && !profile.finished_from.empty(), "its net");
  for (const Json& layer : step.at("dense_layers")) {
    profile.dense_layers.push_back({layer.at("offset"), layer.at("height"), layer.at("width"),
                                    layer.at("largest_batch"), layer.at("share_of_work")});
  }
  std::int64_t end = profile.weights;
  for (const auto& layer : profile.dense_layers) {
    require(
        layer.offset >= 0 && layer.height > 0 && layer.width > 0 && layer.height <= (end - layer.offset) / layer.width,
        "a dense layer");
    end = layer.offset;
  }
  return profile;
}

RunSummary summary_of(const Json& json) {
  RunSummary summary{.steps = json.at("iterations"),
                     .resumed_at = json.at("resumed_at"),
                     .global_batch = json.at("global_batch"),
                     .epochs = json.at("epochs"),
                     .samples = json.at("samples"),
                     .threads = json.at("threads"),
                     .sync = json.at("sync"),
                     .sync_rule = json.at("sync_rule"),
                     .device = json.at("device"),
                     .samples_per_second = json.at("samples_per_second"),
                     .steady_samples_per_second = json.at("steady_samples_per_second"),
                     .total_seconds = json.at("seconds").at("total"),
                     .validation = figures_of(json.at("validation")),
                     .staleness = json.at("staleness").get<std::vector<double>>()};
  for (const Json& entry : json.at("ranks")) {
    const RankRecord rank{entry.at("rank"),
                          entry.at("role") == "worker",
                          entry.at("index"),
                          entry.at("host"),
                          entry.at("batches"),
                          entry.at("peak_bytes"),
                          figures_of(entry.at("seconds"))};
    (rank.is_worker ? summary.workers : summary.servers).push_back(rank);
  }
  require(!summary.workers.empty() && summary.global_batch > 0, "its layout");
  if (json.contains("best")) {
    const Json& best = json["best"];
    summary.best = fmt::format("{} {:.4g} at step {}", best.at("name").get<std::string>(), number(best.at("value")),
                               best.at("step").get<std::int64_t>());
  }
  if (json.contains("step")) {
    summary.step = profile_of(json["step"]);
    summary.gradient_seconds = json["step"].at("gradient_seconds");
    summary.gradient_deviation = json["step"].at("gradient_deviation");
  }
  return summary;
}

}  // namespace

double RankRecord::seconds_per_batch() const {
  return batches > 0 ? (seconds_in("input") + seconds_in("gradients") + seconds_in("local_update")) / batches : 0;
}

std::string RankRecord::name() const { return fmt::format("{} {}", is_worker ? "worker" : "server", index); }

double RunSummary::mean_seconds_in(const std::string& phase) const {
  double sum = 0;
  for (const RankRecord& worker : workers) sum += worker.seconds_in(phase);
  return sum / static_cast<double>(workers.size());
}

const RankRecord& RunSummary::slowest() const {
  return *std::ranges::max_element(workers, {}, &RankRecord::seconds_per_batch);
}

double RunSummary::median_seconds_per_batch() const {
  std::vector<double> others;
  for (const RankRecord& worker : workers) {
    if (worker.batches > 0) others.push_back(worker.seconds_per_batch());
  }
  // Without the slowest, so that one of two can stand out.
  if (others.size() > 1) others.erase(std::ranges::max_element(others));
  return median(others);
}

RunRecord read_run(const std::string& folder, bool with_curves) {
  const auto file = [&](std::string_view name) { return storage::join(folder, name); };
  RunRecord run{.name = storage::public_name(folder)};
  while (run.name.size() > 1 && run.name.ends_with('/')) run.name.pop_back();
  if (!storage::exists(folder)) refuse("{}: there is no such folder", run.name);
  if (!storage::is_folder(folder) || !storage::exists(file("cluster.json")))
    refuse("{}: is not the folder of a run, which has a cluster.json", run.name);
  run.hosts = read_record(file("cluster.json"), [](const Json& json) { return json.at("hosts").get<int>(); });
  if (storage::exists(file("fabric.json")))
    read_record(file("fabric.json"), [&](const Json& json) { take_fabric(json, run); });
  if (with_curves && storage::exists(file("metrics.jsonl"))) read_metrics(file("metrics.jsonl"), run);
  const RunState state = read_run_state(folder);
  if (state.finished) run.summary = read_record(file(kSummaryName), summary_of);
  run.checkpoint_step = state.checkpoint_step;
  if (state.failure) run.failure = state.failure->cause;
  return run;
}

}  // namespace windlass::report
