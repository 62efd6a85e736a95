#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string>

#include "cluster/cluster.hpp"
#include "cluster/failure.hpp"
#include "commands.hpp"
#include "mapped_file_faults.hpp"
#include "windlass/error.hpp"

namespace windlass {
namespace {

constexpr int kBadInput = 2;

constexpr const char* kExamples = R"(Examples:
  windlass train --solver data/lenet_solver.prototxt --out runs/lenet
  mpirun -n 3 windlass train --solver data/lenet_solver.prototxt --servers 1
  windlass test runs/lenet
  windlass report runs/lenet
  windlass COMMAND --help)";

int fail(std::string_view message, int status) {
  fmt::print(stderr, "windlass: {}\n", message);
  return status;
}

/// For words that a command did not expect: its option that starts alike, or the dashes that `submit` needs.
std::string hint_for(const CLI::App& command) {
  const Words extras = command.remaining();
  if (extras.empty()) return {};
  if (command.get_name() == "submit" && !extras.front().starts_with('-')) return ": put -- before the job's command";
  if (!extras.front().starts_with("--")) return {};
  const std::string given = extras.front().substr(2, extras.front().find('=') - 2);
  Words alike;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) {
      if (!given.empty() && (name.starts_with(given) || given.starts_with(name))) alike.push_back("--" + name);
    }
  }
  return alike.empty() ? "" : fmt::format(": try {}", fmt::join(alike, " or "));
}

/// Every rank of a job meets the same usage error, so they join the job in order to print it once.
int fail_usage(const CLI::App& app, const CLI::ParseError& error) {
  const auto chosen = app.get_subcommands();
  const std::string cause = !chosen.empty()           ? error.what() + hint_for(*chosen.front())
                            : app.remaining().empty() ? "give a command"
                                                      : fmt::format("'{}' is not a command", app.remaining().front());
  const std::string message =
      fmt::format("{} (see 'windlass {}--help')", cause, chosen.empty() ? "" : chosen.front()->get_name() + " ");
  if (!chosen.empty() && chosen.front()->get_group() != kJobCommands) return fail(message, kBadInput);
  return run_ranks([&](Cluster&) -> int { throw InputError(message); });
}

int run_program(int argc, char** argv) {
  int status = 0;
  CLI::App app("Trains neural networks across the ranks of an MPI job.", "windlass");
  app.set_version_flag("--version", "windlass " WINDLASS_VERSION);
  app.require_subcommand(1)->group("Other commands");
  app.get_formatter()->enable_footer_formatting(false);
  add_train_command(app, status);
  add_test_command(app, status);
  add_predict_command(app, status);
  add_inspect_command(app);
  add_export_command(app);
  add_convert_command(app);
  const Words words(argv, argv + argc);
  const bool runs_others = argc > 1 && (words[1] == "submit" || words[1] == "supervise" || words[1] == "sweep");
  const auto dashes = runs_others ? std::ranges::find(words, "--") : words.end();
  const Words rest(dashes == words.end() ? dashes : dashes + 1, words.end());
  add_launch_commands(app, status, rest);
  add_report_command(app);
  add_sweep_command(app, status, words, rest);
  add_estimate_command(app);
  app.footer(kExamples);
  try {
    app.parse(static_cast<int>(dashes - words.begin()), argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return fail_usage(app, error);
  }
  return status;
}

}  // namespace
}  // namespace windlass

int main(int argc, char** argv) {
  windlass::report_faults_of_mapped_files();
  int status = 0;
  const auto failure = windlass::failure_of([&] { status = windlass::run_program(argc, argv); });
  return failure ? windlass::fail(failure->message, failure->status) : status;
}
