#include "sweep/sweep.hpp"

#include <array>
#include <filesystem>
#include <memory>

#include "base/fail.hpp"
#include "commands.hpp"
#include "launch/process.hpp"
#include "shared_options.hpp"
#include "train/commands.hpp"

namespace windlass {
namespace {

constexpr int kMaxRounds = 1000;

constexpr const char* kExamples = R"(Examples:
  windlass sweep --quick -- train --solver data/lenet_solver.prototxt
  windlass sweep --workers 1,2,4,8 --sync allreduce,bsp,asp --scaling weak,strong -- train --solver solver.prototxt
  windlass sweep --slurm --workers 4,16,64 --ranks-per-node 4 --device cuda --time 20m -- train --solver solver.prototxt
  windlass sweep -- train --solver solver.prototxt -- peer PyTorch python baseline.py --batch {batch})";

/// The options of `train` that a sweep sets itself, or that have no place in a timing.
constexpr std::array kTakenOver{"--batch",    "--global-batch", "--iters",     "--epochs",  "--servers",
                                "--sync",     "--staleness",    "--threads",   "--device",  "--out",
                                "--val",      "--val-every",    "--no-val",    "--keep",    "--checkpoint-every",
                                "--max-time", "--patience",     "--log-every", "--snapshot"};

sweep::Workload workload_of(const Words& command) {
  const TrainOptions options = parse_training(command);
  if (options.iters == 0) refuse("train --iters 0 leaves nothing to time");
  const NetOutline net = outline_net(options);
  sweep::Workload workload{.name = net.name,
                           .batch = net.batch,
                           .global_batch = options.global_batch,
                           .steps = options.iters,
                           .sync = options.sync,
                           .servers = options.servers,
                           .threads = options.machine.threads,
                           .device = options.machine.device == Device::automatic ? ""
                                     : options.machine.device == Device::cuda    ? "cuda"
                                                                                 : "cpu",
                           .files = net.files};
  bool keeps = false;
  for (const std::string& word : command) {
    if (const std::string name = option_in(word); !name.empty()) keeps = std::ranges::count(kTakenOver, name) == 0;
    if (keeps) workload.arguments.push_back(word);
  }
  return workload;
}

std::vector<sweep::Workload> workloads_of(const Words& words) {
  std::vector<sweep::Workload> workloads;
  for (const auto part : std::views::split(words, std::string("--"))) {
    const Words command(part.begin(), part.end());
    if (!command.empty() && command.front() == "train") {
      workloads.push_back(workload_of(command));
    } else if (command.size() > 2 && command.front() == "peer" && !workloads.empty()) {
      if (!launch::find_program(command[2]))
        refuse("peer {}: {} is not a program that can be run", command[1], command[2]);
      workloads.back().peers.push_back({command[1], {command.begin() + 2, command.end()}});
    } else {
      refuse("after each -- comes `train ...`, or after one of those `peer NAME PROGRAM ...`");
    }
  }
  if (workloads.empty())
    refuse("give a command after --, as in: windlass sweep --workers 1,2,4 -- train --solver FILE");
  return workloads;
}

void add_words(CLI::App& command, const std::string& name, Words& target, const Words& choices,
               const std::string& help) {
  command.add_option(name, target, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(choices).description(""))
      ->type_name(fmt::format("{},...", fmt::join(choices, "|")));
}

struct Options : sweep::SweepOptions {
  Words mode_names;
  std::string launcher_text;
};

void add_axes(CLI::App& command, Options& options) {
  add_counts(command, "--workers", options.workers, 1, kMaxRanks, "Default: 1, 2, 4 and so on, as far as they fit");
  add_counts(command, "--servers", options.servers, 0, kMaxRanks, "Default: train's, else as each mode needs");
  add_words(command, "--sync", options.mode_names, {"allreduce", "bsp", "ssp", "asp"}, "Default: train's");
  add_counts(command, "--threads", options.threads, 1, kMaxThreads,
             "Of each worker. Default: train's or the allocation's, else 1, or 4 beside a GPU");
  add_words(command, "--device", options.devices, {"cpu", "cuda"}, "Default: train's, else cpu");
  add_words(command, "--scaling", options.scalings, {"weak", "strong"},
            "Default: strong with --global-batch, else weak");
  command.add_flag("--skip-crowded", options.skip_crowded,
                   "Leave out points with more threads than this machine has cores");
}

}  // namespace

void add_sweep_command(CLI::App& app, int& status, const Words& whole, const Words& rest) {
  const auto options = std::make_shared<Options>();
  CLI::App& command =
      *app.add_subcommand("sweep", "Measure how a training scales, here or as Slurm jobs")->footer(kExamples);
  command.usage("windlass sweep [OPTIONS] -- train ... [-- peer NAME PROGRAM ...] [-- train ...]");
  command.add_option("--out", options->out, "The same command continues a sweep there. Default: a new one under runs/")
      ->type_name("DIR")
      ->take_first();
  command.add_option("--point", options->only_point)->group("");
  command.option_defaults()->group("What varies");
  add_axes(command, *options);

  command.option_defaults()->group("Each point");
  auto* rounds = add_count<int>(command, "--rounds", options->rounds, 1, kMaxRounds, "Default: 3");
  auto* seconds = add_number(command, "--seconds", options->seconds, 0.0, 1e6, "0 to 1000000",
                             "Of training in a round, unless train has --iters. Default: 10");
  const auto* quick = command.add_flag("--quick", "One round of a second");
  add_positive<double>(command, "--limit", options->limit_seconds, "A run that takes longer has failed. Default: 3600")
      ->type_name("SECONDS");

  command.option_defaults()->group("Where");
  auto* slurm =
      command.add_flag("--slurm", options->as_slurm_jobs,
                       "Submit a job for each point. Default: this machine, or the allocation that this runs in");
  command
      .add_option("--launch-by", options->launcher_text, "As in 'mpirun --hostfile hosts'. It gets -n RANKS COMMAND")
      ->type_name("WORDS")
      ->excludes(slurm);
  add_count<int>(command, "--ranks-per-node", options->ranks_per_node, 1, kMaxRanks, "Default: as Slurm likes");
  command.add_option("--server-partition", options->server_partition, "Default: --partition")->type_name("NAME");
  add_slurm_options(command, options->job);

  command.callback([=, &status] {
    if (quick->count() > 0 && rounds->count() == 0) options->rounds = 1;
    if (quick->count() > 0 && seconds->count() == 0) options->seconds = 1;
    for (const auto& [name, mode] : sync_modes()) {
      if (std::ranges::count(options->mode_names, name) > 0) options->modes.push_back(mode);
    }
    options->launcher = CLI::detail::split_up(options->launcher_text);
    CLI::detail::remove_quotes(options->launcher);
    options->own_command = whole;
    options->own_command.front() = std::filesystem::read_symlink("/proc/self/exe");
    options->workloads = workloads_of(rest);
    status = sweep::run_sweep(*options);
  });
}

}  // namespace windlass
