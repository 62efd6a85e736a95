#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "report/bottleneck.hpp"
#include "report/charts.hpp"
#include "report/sections.hpp"

namespace windlass::report {
namespace {

using Runs = std::span<const RunRecord>;
using Scale = Axis::Scale;
using Style = Series::Style;

constexpr std::array kPhases{"gradients", "input",   "update",     "local_update", "push",
                             "pull",      "waiting", "validation", "saving"};
constexpr const char* kOwnWork = "ms of own work on a batch";
constexpr std::size_t kMostWorkerBars = 12;
constexpr std::size_t kMostServerBars = 4;
constexpr std::size_t kMostStalenessBars = 16;
constexpr std::size_t kMostValidationCharts = 12;

std::set<std::string> validation_names(Runs runs) {
  std::set<std::string> names;
  for (const RunRecord& run : runs) {
    for (const auto& [name, curve] : run.validation) names.insert(name);
  }
  return names;
}

std::string layout_of(const RunRecord& run) {
  const RunSummary& summary = *run.summary;
  return fmt::format("{}{} on {}", counted(std::ssize(summary.workers), "worker"),
                     summary.servers.empty() ? "" : " and " + counted(std::ssize(summary.servers), "server"),
                     counted(run.hosts, "host"));
}

TextRows comparison(Runs runs) {
  TextRows rows{{""}};
  for (const RunRecord& run : runs) rows.front().push_back(run.name);
  const auto add = [&](const std::string& label, const auto& cell) {
    auto& row = rows.emplace_back(1, label);
    for (const RunRecord& run : runs) row.push_back(run.summary ? cell(run, *run.summary) : "");
  };
  using Summary = const RunSummary&;
  add("Layout", [](const RunRecord& run, Summary) { return layout_of(run); });
  add("Device", [](auto&, Summary summary) { return summary.device; });
  add("Synchronisation", [](auto&, Summary summary) { return summary.sync_rule; });
  add("Length", [](auto&, Summary summary) {
    return fmt::format("{} steps of {}, {} epochs", fmt::group_digits(summary.steps),
                       fmt::group_digits(summary.global_batch), figure(summary.epochs));
  });
  add("Samples a second, steady", [](auto&, Summary summary) { return figure(summary.steady_samples_per_second); });
  add("With validation and saving", [](auto&, Summary summary) { return figure(summary.samples_per_second); });
  add("Seconds", [](auto&, Summary summary) {
    return figure(summary.total_seconds) +
           (summary.resumed_at > 0 ? fmt::format(", from step {}", fmt::group_digits(summary.resumed_at)) : "");
  });
  for (const std::string& name : validation_names(runs)) {
    add("Validation: " + name, [&](auto&, Summary summary) {
      return summary.validation.contains(name) ? fmt::format("{:.4g}", summary.validation.at(name)) : "";
    });
  }
  if (!validation_names(runs).empty())
    add("Best periodic validation", [](auto&, Summary summary) { return summary.best; });
  return rows;
}

void draw_each_run(Element grid, Runs runs, LineChart chart, Style style,
                   const std::function<Curve(const RunRecord&)>& curve_of) {
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (Curve curve = curve_of(runs[i]); !curve.empty())
      chart.series.push_back({runs[i].name, std::move(curve), style, i});
  }
  if (!chart.series.empty()) draw(chart, grid);
}

Scale scale_for_loss(Runs runs) {
  std::vector<double> losses;
  for (const RunRecord& run : runs) {
    for (const Point& point : run.loss) losses.push_back(point.y);
  }
  if (losses.empty()) return Scale::fitted;
  const auto [least, most] = std::ranges::minmax(losses);
  return least > 0 && most > 30 * least ? Scale::decades : Scale::fitted;
}

void draw_curves(Element grid, Runs runs) {
  const Axis steps{"step", Scale::counts};
  const Axis loss{"loss", scale_for_loss(runs)};
  draw_each_run(grid, runs, {"Training loss", steps, loss}, Style::line, &RunRecord::loss);
  if (runs.size() > 1) {
    draw_each_run(grid, runs, {"Training loss by time", {"seconds", Scale::from_zero}, loss}, Style::line,
                  &RunRecord::loss_by_time);
  }
  std::size_t charts = 0;
  for (const std::string& name : validation_names(runs)) {
    if (++charts > kMostValidationCharts) break;
    draw_each_run(grid, runs, {"Validation: " + name, steps, {name}}, Style::marked_line, [&](const RunRecord& run) {
      return run.validation.contains(name) ? run.validation.at(name) : Curve{};
    });
  }
  draw_each_run(grid, runs, {"Throughput", steps, {"samples a second", Scale::from_zero}}, Style::line,
                &RunRecord::throughput);
}

BarChart phase_chart(std::string title) {
  BarChart chart{std::move(title), "seconds", {kPhases.begin(), kPhases.end()}};
  for (std::string& phase : chart.parts) std::ranges::replace(phase, '_', ' ');
  return chart;
}

void add_phase_bar(BarChart& chart, std::string label, const std::function<double(const char*)>& seconds_in) {
  auto& parts = chart.bars.emplace_back(std::move(label), std::vector<double>(kPhases.size())).parts;
  std::ranges::transform(kPhases, parts.begin(), seconds_in);
}

BarChart phases_by_run(Runs runs) {
  BarChart chart = phase_chart("Time by phase, of the mean worker");
  for (const RunRecord& run : runs) {
    if (run.summary)
      add_phase_bar(chart, run.name, [&](const char* phase) { return run.summary->mean_seconds_in(phase); });
  }
  return chart;
}

BarChart phases_by_rank(const RunSummary& summary) {
  std::vector<RankRecord> ranks = summary.workers;
  const bool too_many = ranks.size() > kMostWorkerBars;
  BarChart chart =
      phase_chart(too_many ? "Time by phase: the slowest and the fastest workers" : "Time by phase and rank");
  if (too_many) {
    std::ranges::stable_sort(ranks, std::greater(), &RankRecord::seconds_per_batch);
    ranks.erase(ranks.begin() + kMostWorkerBars / 2, ranks.end() - kMostWorkerBars / 2);
  }
  std::copy_n(summary.servers.begin(), std::min(summary.servers.size(), kMostServerBars), std::back_inserter(ranks));
  for (const RankRecord& rank : ranks)
    add_phase_bar(chart, rank.name(), [&](const char* phase) { return rank.seconds_in(phase); });
  return chart;
}

std::string stragglers_title(const RunSummary& summary) {
  return fmt::format("Stragglers: the slowest is {} on {}", summary.slowest().name(), summary.slowest().host);
}

BarChart few_stragglers(const RunSummary& summary) {
  BarChart chart{stragglers_title(summary), kOwnWork, {"ms"}};
  for (const RankRecord& worker : summary.workers)
    chart.bars.push_back({worker.name(), {1e3 * worker.seconds_per_batch()}});
  return chart;
}

LineChart many_stragglers(const RunSummary& summary) {
  Curve each;
  for (const RankRecord& worker : summary.workers)
    each.push_back({static_cast<double>(worker.index), 1e3 * worker.seconds_per_batch()});
  const double usual = 1e3 * summary.median_seconds_per_batch();
  return {stragglers_title(summary),
          {"worker", Scale::counts},
          {kOwnWork, Scale::from_zero},
          {{"each worker", each, Style::marks},
           {"median of the others", {{0, usual}, {each.back().x, usual}}, Style::guide}}};
}

BarChart staleness(const std::vector<double>& counts) {
  BarChart chart{"Staleness: the updates that a push missed", "pushes", {"pushes"}};
  const std::size_t width = (counts.size() + kMostStalenessBars - 1) / kMostStalenessBars;
  for (std::size_t missed = 0; missed < counts.size(); ++missed) {
    if (missed % width == 0)
      chart.bars.push_back(
          {width > 1 ? fmt::format("{} to {}", missed, missed + width - 1) : std::to_string(missed), {0}});
    chart.bars.back().parts.front() += counts[missed];
  }
  return chart;
}

void draw_ranks(Element grid, const RunSummary& summary) {
  draw(phases_by_rank(summary), grid);
  if (summary.workers.size() > kMostWorkerBars) {
    draw(many_stragglers(summary), grid);
  } else if (summary.workers.size() > 1) {
    draw(few_stragglers(summary), grid);
  }
  if (summary.staleness.size() > 1 || !summary.servers.empty()) draw(staleness(summary.staleness), grid);
}

}  // namespace

void add_runs(Element page, Runs runs) {
  for (const RunRecord& run : runs) {
    const Element verdict = page.add("p", {{"class", "verdict"}});
    if (runs.size() > 1) verdict.add("strong", {}, run.name + ": ");
    verdict.add("span", {}, name_bottleneck(run));
    for (const std::string& warning : run.warnings) page.add("p", {{"class", "warning"}}, "Warning: " + warning);
  }
  const bool any_finished = std::ranges::any_of(runs, [](const RunRecord& run) { return run.summary.has_value(); });
  if (any_finished) page.add_table(comparison(runs), 1 + runs.size());
  const Element grid = page.add("div", {{"class", "charts"}});
  draw_curves(grid, runs);
  if (runs.size() > 1 && any_finished) draw(phases_by_run(runs), grid);
  for (const RunRecord& run : runs) {
    if (runs.size() > 1) page.add("h2", {}, run.name);
    if (run.summary) draw_ranks(runs.size() > 1 ? page.add("div", {{"class", "charts"}}) : grid, *run.summary);
    add_platform(page, run.platform);
  }
}

}  // namespace windlass::report
