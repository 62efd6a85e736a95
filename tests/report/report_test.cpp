#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cmath>

#include "report/bottleneck.hpp"
#include "report/scaling.hpp"

namespace windlass::report {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

RunRecord run_with(const std::vector<Figures>& workers, int hosts = 1) {
  RunRecord run{.hosts = hosts, .summary = RunSummary{.samples = 1000, .sync = "allreduce"}};
  for (int index = 0; const Figures& seconds : workers)
    run.summary->workers.push_back({.index = index++, .host = "n7", .batches = 10, .seconds = seconds});
  return run;
}

TEST(Bottleneck, IsTheLargestCauseBeyondTheGradients) {
  EXPECT_THAT(name_bottleneck(run_with({{{"gradients", 9}, {"input", 1}}})),
              AllOf(HasSubstr("computation"), HasSubstr("90%")));
  EXPECT_THAT(name_bottleneck(run_with({{{"gradients", 6}, {"input", 3}, {"saving", 1}}})),
              HasSubstr("input takes 30%"));
  EXPECT_THAT(name_bottleneck(run_with({{{"gradients", 6}, {"validation", 4}}})), HasSubstr("--val-every"));
  EXPECT_THAT(name_bottleneck(run_with({{{"gradients", 60}, {"setup", 40}}})), HasSubstr("setting up takes 40%"));

  const Figures waits{{"gradients", 2}, {"waiting", 4}};
  EXPECT_THAT(name_bottleneck(run_with({waits, {{"gradients", 6}}}, 2)),
              HasSubstr("worker 1 on n7, which is 3.0 times as slow"));
  EXPECT_THAT(name_bottleneck(run_with({waits, waits})), HasSubstr("steps of uneven length"));
  RunRecord run = run_with({waits, waits}, 2);
  run.link = {125e6};
  EXPECT_THAT(name_bottleneck(run), HasSubstr("the network, at 1 Gbit/s, takes 67%"));
  run.summary->servers.push_back({.is_worker = false, .seconds = {{"update", 3.5}}});
  EXPECT_THAT(name_bottleneck(run), HasSubstr("Add servers"));
  run.crowded = true;
  EXPECT_THAT(name_bottleneck(run), HasSubstr("lack of cores"));
}

TEST(Scaling, IsAgainstEachProgramsSmallestPointOnTheCurves) {
  const auto result = [](const char* program, int workers, std::vector<Trial> trials, bool crowded = false) {
    return Result{
        {"net", "weak", "cpu", "allreduce", workers, 0, 1, workers}, program, std::move(trials), "", 2, crowded, 7200};
  };
  const SweepRecord sweep{.results = {result(kOurProgram, 2, {{100}}), result("peer", 2, {{20}}),
                                      result(kOurProgram, 8, {{330, 0, 900}, {270, 0, 450}, {300, 0, 450}}),
                                      result("peer", 8, {{80}}), result(kOurProgram, 16, {{1}}, true)}};
  const Result& large = sweep.results[2];
  EXPECT_EQ(sweep.speedup(large), 3);
  EXPECT_EQ(sweep.efficiency(large), 0.75);
  EXPECT_EQ(sweep.against_peers(large), 3.75);
  EXPECT_EQ(sweep.efficiency(sweep.results[3]), 1);
  EXPECT_FALSE(sweep.speedup(sweep.results[4]));
  EXPECT_DOUBLE_EQ(large.spread(), 0.2);
  EXPECT_DOUBLE_EQ(large.node_hours(), 1);
  EXPECT_DOUBLE_EQ(large.node_hours_per_epoch(), 4.0 / 300);

  const std::vector<Series> series = scaling_charts(sweep).at(0).charts.at("speedup").series;
  ASSERT_EQ(series.size(), 3);
  EXPECT_EQ(series[0].points.back().y, 4);
  EXPECT_EQ(series[1].points.size(), 2);
  EXPECT_DOUBLE_EQ(series[1].lows.back().y, 2.7);
}

RC_GTEST_PROP(Charts, KeepAnyNumbersInsideAndAnyNameAsText, (const std::string& name)) {
  const auto magnitudes = rc::gen::element(0.0, 1e-300, 1e-9, 0.1, 1.0, 1e9, 1e300, HUGE_VAL, double{NAN});
  const double offset = *magnitudes;
  const double size = *magnitudes;
  const auto scales = rc::gen::element(Axis::Scale::fitted, Axis::Scale::from_zero, Axis::Scale::counts,
                                       Axis::Scale::doubling, Axis::Scale::decades);
  LineChart chart{name, {name, *scales}, {name, *scales}, {{name, {}, Series::Style::marks}, {"</svg><script>"}}};
  for (const int value : *rc::gen::container<std::vector<int>>(rc::gen::inRange(-3, 100)))
    chart.series[0].points.push_back({offset + size * value, size * value});

  pugi::xml_document document;
  RC_ASSERT(static_cast<bool>(document.load_string(svg_file(chart).c_str())));
  RC_ASSERT(document.select_nodes("//script").empty());
  RC_ASSERT(document.select_nodes("//text").size() < std::size_t{40});
  for (const pugi::xpath_node& mark : document.select_nodes("//circle")) {
    const double x = mark.node().attribute("cx").as_double();
    const double y = mark.node().attribute("cy").as_double();
    RC_ASSERT(x >= 75 && x <= 521 && y >= 35 && y <= 263);
  }
}

}  // namespace
}  // namespace windlass::report
