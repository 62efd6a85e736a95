#include <fmt/format.h>

#include "report/sections.hpp"

namespace windlass::report {
namespace {

/// Of the largest point of each workload, scaling and device, in its fastest mode.
std::vector<std::string> verdicts(const SweepRecord& sweep) {
  std::map<std::string, const Result*> largest;
  const auto size = [](const Result* result) { return std::pair(result->point.processors(), result->steady_rate()); };
  for (const Result& result : sweep.results) {
    if (result.program != kOurProgram || !result.is_on_curves()) continue;
    const SweepPoint& point = result.point;
    const Result*& best = largest[point.workload + ' ' + point.device + ' ' + point.scaling];
    if (best == nullptr || size(&result) > size(best)) best = &result;
  }
  std::vector<std::string> sentences;
  for (const auto& [group, result] : largest) {
    const SweepPoint& point = result->point;
    const char* unit = point.device == "cpu" ? "core" : "GPU";
    const auto ratio = sweep.against_peers(*result);
    sentences.push_back(fmt::format("{}, {} scaling: {} samples a second on {}, at {} of the ideal from {}{}.",
                                    point.workload, point.scaling, figure(result->steady_rate()),
                                    counted(point.processors(), unit), percent(*sweep.efficiency(*result)),
                                    counted(sweep.baseline_of(*result).point.processors(), unit),
                                    ratio ? fmt::format(", and {:.2f} times the fastest peer", *ratio) : ""));
  }
  return sentences;
}

}  // namespace

void add_sweep(Element page, const SweepRecord& sweep) {
  for (const std::string& sentence : verdicts(sweep)) page.add("p", {{"class", "verdict"}}, sentence);
  for (const ScalingCharts& group : scaling_charts(sweep)) {
    page.add("h2", {}, group.heading);
    const Element grid = page.add("div", {{"class", "charts"}});
    for (const char* kind : {"rate", "speedup", "efficiency"}) draw(group.charts.at(kind), grid);
  }
  page.add("h2", {}, "All points");
  page.add_table(results_table(sweep), kTextColumns);
  for (const std::string& note : result_notes(sweep)) page.add("p", {{"class", "warning"}}, note);
  std::map<std::string, double> by_trials;
  for (const Result& result : sweep.results) by_trials[result.point.folder() + result.program] = result.node_hours();
  double node_hours = 0;
  for (const auto& [trials, hours] : by_trials) node_hours += hours;
  page.add("p", {{"class", "small"}},
           fmt::format("All figures are measured. Rates are medians over the rounds, and bars span the slowest and the "
                       "fastest round. The timed runs took {} node-hours.",
                       figure(node_hours)));
  for (const auto& [workload, command] : sweep.commands)
    page.add("p", {{"class", "small"}}, fmt::format("{}: {}", workload, command));
  add_platform(page, sweep.platform);
}

}  // namespace windlass::report
