#include "report/report.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "base/text.hpp"
#include "commands.hpp"

namespace windlass {
namespace {

constexpr const char* kExamples = R"(Examples:
  windlass report runs/a
  windlass report runs/a runs/b --out both.html
  windlass report runs/sweep-1)";

}  // namespace

void add_report_command(CLI::App& app) {
  struct Options {
    Words folders;
    std::string out;
  };
  const auto options = std::make_shared<Options>();
  CLI::App& command =
      *app.add_subcommand("report", "Write a page of curves and times for runs or a sweep")->footer(kExamples);
  command.add_option("runs", options->folders, "Their folders. Several are compared")->type_name("RUN")->required();
  command.add_option("--out", options->out, "A .html file or a folder. Default: report.html in the first run's folder")
      ->type_name("PATH");
  command.callback([options] {
    const auto written = report::write_report(options->folders, options->out);
    for (const std::string& verdict : written.verdicts) fmt::print("{}\n", as_text(verdict));
    fmt::print("The report is in {}\n", written.location);
  });
}

}  // namespace windlass
