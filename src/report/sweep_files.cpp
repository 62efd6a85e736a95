#include "report/sweep_files.hpp"

#include "checkpoint/records.hpp"

namespace windlass::report {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SweepPoint, workload, scaling, device, sync, workers, servers, threads, global_batch)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, steady_rate, samples, seconds, early_loss, late_loss, peak_bytes)

namespace {

using Texts = std::map<std::string, std::string>;

constexpr std::string_view kSweepName = "sweep.json";

/// The columns of sweep.csv.
Json row_of(const SweepRecord& sweep, const Result& result) {
  const auto maybe = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  const auto measured = [&](double (Result::*value)() const) {
    return result.trials.empty() ? Json() : Json((result.*value)());
  };
  Json row = result.point;
  row.update({{"program", result.program},
              {"hosts", result.hosts},
              {"crowded", result.crowded},
              {"rounds", result.trials.size()},
              {"steady_samples_per_second", measured(&Result::steady_rate)},
              {"spread", measured(&Result::spread)},
              {"end_to_end_samples_per_second", measured(&Result::end_to_end_rate)},
              {"speedup", maybe(sweep.speedup(result))},
              {"efficiency", maybe(sweep.efficiency(result))},
              {"against_peers", maybe(sweep.against_peers(result))},
              {"peak_bytes", measured(&Result::peak_bytes)},
              {"node_hours", result.node_hours()},
              {"node_hours_per_epoch", measured(&Result::node_hours_per_epoch)},
              {"note", result.note()}});
  return row;
}

std::string csv_line(const Json& row, bool header) {
  std::string line;
  for (const auto& [name, value] : row.items()) {
    line += header              ? name
            : value.is_string() ? csv_text(value.get<std::string>())
            : value.is_null()   ? ""
                                : value.dump();
    line += ',';
  }
  line.back() = '\n';
  return line;
}

Trial sound(const Trial& trial) {
  if (!(trial.steady_rate > 0 && trial.seconds > 0)) throw std::range_error("a rate or a time is not above 0");
  return trial;
}

Result result_of(const Json& json) {
  Result result{.point = json.get<SweepPoint>(),
                .program = json.at("program"),
                .failure = json.at("failure"),
                .hosts = json.at("hosts"),
                .crowded = json.at("crowded"),
                .epoch_samples = json.at("epoch_samples")};
  if (result.point.workers < 1 || result.point.threads < 1) throw std::range_error("a point has no workers or threads");
  for (const Json& trial : json.at("trials")) result.trials.push_back(sound(trial.get<Trial>()));
  return result;
}

}  // namespace

bool is_sweep(const std::string& folder) { return storage::exists(storage::join(folder, kSweepName)); }

void write_sweep(const std::string& folder, const SweepRecord& sweep) {
  const auto write = [&](std::string_view name, const std::string& text) {
    storage::write_file(storage::join(folder, name), text, storage::IfExists::replace);
  };
  Json json = {{"platform", sweep.platform}, {"commands", sweep.commands}, {"results", Json::array()}};
  std::string csv;
  for (const Result& result : sweep.results) {
    Json row = row_of(sweep, result);
    if (csv.empty()) csv = csv_line(row, true);
    csv += csv_line(row, false);
    row.update({{"failure", result.failure}, {"epoch_samples", result.epoch_samples}, {"trials", result.trials}});
    json["results"].push_back(row);
  }
  write("sweep.csv", csv);
  for (const ScalingCharts& group : scaling_charts(sweep)) {
    for (const auto& [kind, chart] : group.charts) write(fmt::format("{}-{}.svg", group.name, kind), svg_file(chart));
  }
  write(kSweepName, text_of(json, kIndented));
}

SweepRecord read_sweep(const std::string& folder) {
  return read_record(storage::join(folder, kSweepName), [&](const Json& json) {
    SweepRecord sweep{storage::public_name(folder), json.at("platform").get<Texts>(), json.at("commands").get<Texts>()};
    for (const Json& result : json.at("results")) sweep.results.push_back(result_of(result));
    return sweep;
  });
}

void write_trial(const std::string& location, const Trial& trial) {
  storage::write_file(location, text_of(trial, kIndented));
}

Trial read_trial(const std::string& location) {
  return read_record(location, [](const Json& json) { return sound(json.get<Trial>()); });
}

}  // namespace windlass::report
