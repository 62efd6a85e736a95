#include "report/scaling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <tuple>

#include "base/fail.hpp"

namespace windlass::report {
namespace {

using Scale = Axis::Scale;

constexpr double kHour = 3600;

std::vector<double> each(const std::vector<Trial>& trials, const std::function<double(const Trial&)>& value_of) {
  std::vector<double> values(trials.size());
  std::ranges::transform(trials, values.begin(), value_of);
  return values;
}

bool share_charts(const SweepPoint& a, const SweepPoint& b) {
  return a.workload == b.workload && a.scaling == b.scaling && a.device == b.device;
}

std::string layout_of(const SweepPoint& point) {
  return fmt::format("{}{}{}{}", counted(point.workers, "worker"),
                     point.threads > 1 ? " of " + counted(point.threads, "thread") : "",
                     point.device == "cpu" ? "" : " on GPUs",
                     point.servers > 0 ? fmt::format(", {}, {}", counted(point.servers, "server"), point.sync) : "");
}

std::string series_label(const Result& result, bool threads_vary) {
  const SweepPoint& point = result.point;
  return fmt::format("{}{}{}", result.program,
                     point.servers > 0 ? fmt::format(", {} with {}", point.sync, counted(point.servers, "server")) : "",
                     threads_vary ? ", " + counted(point.threads, "thread") + " a worker" : "");
}

/// `per_rate` turns a result's rates into the chart's values.
LineChart chart_of(std::vector<const Result*> results, LineChart chart,
                   const std::function<double(const Result&)>& per_rate, double ideal_at_first, bool ideal_grows) {
  std::ranges::stable_sort(results, {}, [](const Result* result) { return result->point.processors(); });
  const bool threads_vary = std::ranges::any_of(
      results, [&](const Result* result) { return result->point.threads != results.front()->point.threads; });
  for (const Result* result : results) {
    const std::string label = series_label(*result, threads_vary);
    auto series = std::ranges::find(chart.series, label, &Series::label);
    if (series == chart.series.end())
      series = chart.series.insert(series, {label, {}, Series::Style::marked_line, chart.series.size()});
    const double x = result->point.processors();
    const auto [slowest, fastest] = std::ranges::minmax(each(result->trials, &Trial::steady_rate));
    series->points.push_back({x, per_rate(*result) * result->steady_rate()});
    series->lows.push_back({x, per_rate(*result) * slowest});
    series->highs.push_back({x, per_rate(*result) * fastest});
  }
  const double first = results.front()->point.processors();
  const double last = results.back()->point.processors();
  const Curve ideal{{first, ideal_at_first}, {last, ideal_at_first * (ideal_grows ? last / first : 1)}};
  chart.series.insert(chart.series.begin(), {"ideal", ideal, Series::Style::guide});
  return chart;
}

ScalingCharts charts_of(const SweepRecord& sweep, const std::vector<const Result*>& results) {
  const SweepPoint& point = results.front()->point;
  const std::string subject = fmt::format("{}, {} scaling", point.workload, point.scaling);
  const Axis x{point.device == "cpu" ? "cores that compute" : "GPUs", Scale::doubling};
  const Result& baseline = sweep.baseline_of(*results.front());
  const auto batch = static_cast<double>(baseline.point.global_batch);
  ScalingCharts charts{fmt::format("{}-{}-{}", point.workload, point.scaling, point.device),
                       point.scaling == "weak" ? fmt::format("{}: {} samples a step for each {}", subject,
                                                             figure(batch / baseline.point.processors()),
                                                             point.device == "cpu" ? "core" : "GPU")
                                               : fmt::format("{}: {} samples a step in all", subject, figure(batch))};
  charts.charts["rate"] = chart_of(
      results, {subject + ": throughput", x, {"samples a second", Scale::decades}}, [](const Result&) { return 1; },
      baseline.steady_rate(), true);
  charts.charts["speedup"] = chart_of(
      results, {subject + ": speed-up", x, {"times its own smallest point", Scale::doubling}},
      [&](const Result& result) { return *sweep.speedup(result) / result.steady_rate(); }, 1, true);
  charts.charts["efficiency"] = chart_of(
      results, {subject + ": efficiency", x, {"percent of the ideal", Scale::from_zero}},
      [&](const Result& result) { return 100 * *sweep.efficiency(result) / result.steady_rate(); }, 100, false);
  return charts;
}

}  // namespace

std::string SweepPoint::folder() const {
  return fmt::format("{}/{}-{}-w{}-s{}-t{}-b{}", workload, device, sync, workers, servers, threads, global_batch);
}

double Result::steady_rate() const { return median(each(trials, &Trial::steady_rate)); }
double Result::end_to_end_rate() const { return median(each(trials, &Trial::end_to_end_rate)); }
double Result::peak_bytes() const { return median(each(trials, &Trial::peak_bytes)); }

double Result::spread() const {
  const auto [slowest, fastest] = std::ranges::minmax(each(trials, &Trial::steady_rate));
  return (fastest - slowest) / steady_rate();
}

double Result::node_hours() const {
  double seconds = 0;
  for (const Trial& trial : trials) seconds += trial.seconds;
  return hosts * seconds / kHour;
}

double Result::node_hours_per_epoch() const { return hosts * epoch_samples / steady_rate() / kHour; }

std::string Result::note() const {
  if (!failure.empty()) return "failed: " + failure;
  if (trials.empty()) return "not yet run";
  if (crowded) return "more ranks or threads than cores, so it is off the curves";
  const bool learns =
      std::ranges::all_of(trials, [](const Trial& trial) { return trial.late_loss < trial.early_loss; });
  return learns ? "" : "the loss did not fall in so short a run";
}

const Result& SweepRecord::baseline_of(const Result& result) const {
  const auto size = [](const Result& of) {
    return std::tuple(of.point.processors(), of.point.servers, of.point.workers);
  };
  const Result* smallest = nullptr;
  for (const Result& other : results) {
    if (!other.is_on_curves() || other.program != result.program || !share_charts(other.point, result.point)) continue;
    if (smallest == nullptr || size(other) < size(*smallest)) smallest = &other;
  }
  expect(smallest != nullptr, "only a result on the curves has a baseline");
  return *smallest;
}

std::optional<double> SweepRecord::speedup(const Result& result) const {
  if (!result.is_on_curves()) return std::nullopt;
  return result.steady_rate() / baseline_of(result).steady_rate();
}

std::optional<double> SweepRecord::efficiency(const Result& result) const {
  if (!result.is_on_curves()) return std::nullopt;
  return *speedup(result) * baseline_of(result).point.processors() / result.point.processors();
}

std::optional<double> SweepRecord::against_peers(const Result& result) const {
  double fastest = 0;
  for (const Result& other : results) {
    if (other.program != kOurProgram && other.point == result.point) fastest = std::max(fastest, other.steady_rate());
  }
  if (result.program != kOurProgram || !result.is_on_curves() || fastest == 0) return std::nullopt;
  return result.steady_rate() / fastest;
}

std::vector<ScalingCharts> scaling_charts(const SweepRecord& sweep) {
  std::vector<std::vector<const Result*>> groups;
  for (const Result& result : sweep.results) {
    if (!result.is_on_curves()) continue;
    const auto group =
        std::ranges::find_if(groups, [&](const auto& of) { return share_charts(of[0]->point, result.point); });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(&result);
  }
  std::vector<ScalingCharts> charts(groups.size());
  std::ranges::transform(groups, charts.begin(), [&](const auto& group) { return charts_of(sweep, group); });
  return charts;
}

TextRows results_table(const SweepRecord& sweep) {
  TextRows rows{{"workload", "scaling", "layout", "program", "batch", "samples/s", "spread", "end to end", "speed-up",
                 "efficiency", "x peer", "MiB", "node-h/epoch"}};
  const auto times = [](std::optional<double> ratio) { return ratio ? fmt::format("{:.2f}", *ratio) : "-"; };
  for (const Result& result : sweep.results) {
    const SweepPoint& point = result.point;
    auto& row = rows.emplace_back(std::vector{point.workload, point.scaling, layout_of(point),
                                              result.program + (result.note().empty() ? "" : " *"),
                                              std::to_string(point.global_batch)});
    if (!result.trials.empty()) {
      const auto efficiency = sweep.efficiency(result);
      row.insert(row.end(), {figure(result.steady_rate()), result.trials.size() > 1 ? percent(result.spread()) : "-",
                             figure(result.end_to_end_rate()), times(sweep.speedup(result)),
                             efficiency ? percent(*efficiency) : "-", times(sweep.against_peers(result)),
                             result.peak_bytes() > 0 ? figure(result.peak_bytes() / 0x1p20) : "-",
                             figure(result.node_hours_per_epoch())});
    }
    row.resize(rows.front().size(), "-");
  }
  return rows;
}

std::vector<std::string> result_notes(const SweepRecord& sweep) {
  std::vector<std::string> notes;
  for (const Result& result : sweep.results) {
    if (result.note().empty()) continue;
    notes.push_back(fmt::format("* {}, {}, {}, {}: {}", result.point.workload, result.point.scaling,
                                layout_of(result.point), result.program, result.note()));
  }
  return notes;
}

}  // namespace windlass::report
