#include "sweep/estimate.hpp"

#include <memory>

#include "commands.hpp"
#include "shared_options.hpp"

namespace windlass {
namespace {

constexpr int kMaxWorkers = 1 << 14;

constexpr const char* kExamples = R"(Examples:
  windlass estimate runs/a                     from a run on two or more nodes, which has measured their link
  windlass estimate runs/a --link 100 --workers-per-node 4 --global-batch 4096 --plot strong.svg
  windlass estimate runs/a --link 10 --transport sockets --workers 64 --sync bsp --servers 8)";

}  // namespace

void add_estimate_command(CLI::App& app) {
  const auto options = std::make_shared<sweep::EstimateOptions>();
  CLI::App& command =
      *app.add_subcommand("estimate", "Predict how a run would scale, and recommend a sync mode")->footer(kExamples);
  command.add_option("run", options->run, "A finished run of a net, or a sweep, to calibrate on")
      ->type_name("RUN")
      ->required();
  command.add_flag("--json", options->as_json, "For scripts");
  command.add_option("--plot", options->plot, "Draw the efficiency")->type_name("FILE.svg");

  command.option_defaults()->group("The job");
  add_counts(command, "--workers", options->workers, 1, kMaxWorkers, "Default: 1,2,4,...,1024");
  add_count<int>(command, "--workers-per-node", options->workers_per_node, 1, kMaxWorkers, "Default: as in the run");
  auto* batch = add_count(command, "--batch", options->batch, 1, kMaxBatch, "For each worker. Default: the run's");
  add_count(command, "--global-batch", options->global_batch, 1, kMaxBatch, "For strong scaling")->excludes(batch);
  add_choice<SyncMode>(command, "--sync", options->mode, sync_modes(), "Default: the recommended one");
  add_count<int>(command, "--servers", options->servers, 0, kMaxWorkers, "Each on a node of its own");

  command.option_defaults()->group("Other hardware than the run's");
  add_choice<bool>(command, "--device", options->on_gpu, {{"cpu", false}, {"cuda", true}}, "Needs --rate");
  add_positive<double>(command, "--rate", options->rate, "Samples a second of one worker alone");
  add_number(command, "--unevenness", options->unevenness, 0.0, 10.0, "a share, such as 0.02",
             "The deviation of a step's time, as a share of it");
  add_positive<double>(command, "--link", options->gigabits, "Of each node, in each direction")->type_name("GBIT/S");
  add_positive<double>(command, "--latency", options->microseconds, "One way")->type_name("MICROSECONDS");
  add_choice<bool>(command, "--transport", options->on_sockets, {{"fabric", false}, {"sockets", true}},
                   "Default: the run's, else fabric");
  command.callback([options] { fmt::print("{}", sweep::estimate(*options)); });
}

}  // namespace windlass
