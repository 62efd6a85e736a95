#include "report/report.hpp"

#include <fmt/ranges.h>

#include "report/bottleneck.hpp"
#include "report/sections.hpp"
#include "report/sweep_files.hpp"
#include "storage/storage.hpp"
#include "storage/url.hpp"

namespace windlass::report {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1d232b; --faint: #5b6470; --rule: #dde1e6; }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171c; --card: #1d2128; --ink: #e4e7eb; --faint: #9aa3af; --rule: #333a44; }
}
body { max-width: 1180px; margin: 0 auto; padding: 24px; background: var(--page); color: var(--ink);
       font: 15px/1.45 system-ui, Helvetica, Arial, sans-serif; }
h1 { font-size: 24px; margin: 8px 0 16px; }
h2 { font-size: 18px; margin: 32px 0 12px; }
h1, h2, p { overflow-wrap: anywhere; }
.verdict, .warning, .table, svg { background: var(--card); border: 1px solid var(--rule); border-radius: 8px; }
.verdict, .warning { margin: 8px 0; padding: 10px 14px; border-left: 4px solid #0072b2; }
.warning { border-left-color: #e69f00; }
.small { color: var(--faint); font-size: 13px; }
.table { margin: 16px 0; overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 10px; text-align: left; }
td { border-top: 1px solid var(--rule); }
.number { text-align: right; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 440px), 1fr)); gap: 16px;
          align-items: start; }
svg { width: 100%; box-sizing: border-box; break-inside: avoid; }
</style>
)";

std::string location_for(const std::string& out) {
  const std::string name = storage::lower_case(out);
  return name.ends_with(".html") || name.ends_with(".htm") ? out : storage::join(out, "report.html");
}

}  // namespace

void add_platform(Element page, const std::map<std::string, std::string>& platform) {
  std::vector<std::string> facts;
  facts.reserve(platform.size());
  for (const auto& [name, value] : platform) facts.push_back(fmt::format("{}: {}", name, value));
  page.add("p", {{"class", "small"}}, fmt::to_string(fmt::join(facts, " · ")));
}

WrittenReport write_report(const std::vector<std::string>& folders, const std::string& out) {
  WrittenReport written{out.empty() ? storage::join(folders.front(), "report.html") : location_for(out)};
  std::vector<SweepRecord> sweeps;
  std::vector<RunRecord> runs;
  for (const std::string& folder : folders) {
    if (is_sweep(folder)) {
      sweeps.push_back(read_sweep(folder));
    } else {
      const RunRecord& run = runs.emplace_back(read_run(folder));
      written.verdicts.push_back(fmt::format("{}: {}", run.name, name_bottleneck(run)));
    }
  }

  const std::string of_runs =
      runs.size() == 1 ? "Run " + runs.front().name : counted(std::ssize(runs), "run") + " compared";
  Document document;
  document.root().add("title", {}, "Windlass: " + (sweeps.empty() ? of_runs : "Sweep " + sweeps.front().name));
  const Element page = document.root().add("body");
  for (const SweepRecord& sweep : sweeps) {
    page.add("h1", {}, "Sweep " + sweep.name);
    add_sweep(page, sweep);
  }
  if (!runs.empty()) {
    page.add("h1", {}, of_runs);
    add_runs(page, runs);
  }
  storage::write_file(written.location, fmt::format("{}{}</html>\n", kHead, document.text()),
                      storage::IfExists::replace);
  return written;
}

}  // namespace windlass::report
