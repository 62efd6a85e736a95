#include <memory>
#include <sstream>

#include "base/fail.hpp"
#include "commands.hpp"
#include "launch/commands.hpp"
#include "launch/process.hpp"
#include "shared_options.hpp"
#include "storage/storage.hpp"
#include "storage/url.hpp"
#include "train/logistic/logistic.hpp"

namespace windlass {
namespace {

constexpr int kMaxGpus = 64;
constexpr int kMaxSeconds = 65535;  // of sbatch's --signal

constexpr const char* kExamples = R"(Examples:
  windlass submit --workers 8 --servers 2 --cores 4 --time 2h -- train --solver solver.prototxt --out runs/a
  windlass submit --workers 8 --gpus 1 --partition gpu --servers 2 --server-partition cpu -- train --net net.prototxt
  windlass submit --config site.toml --workers 4 --wait -- ./my_program input.txt
  windlass submit --local --workers 2 --max-restarts 5 -- train --solver data/lenet_solver.prototxt)";

struct SubmitOptions {
  launch::Request request;
  std::optional<int> server_cores;
  std::optional<std::int64_t> server_memory;
  std::optional<std::string> server_partition;
  std::string config;
  bool dry_run = false;
  bool wait = false;
};

template <typename Target>
void add_quantity(CLI::App& command, const std::string& name, Target& target,
                  std::optional<std::int64_t> (*parse)(const std::string&), const std::string& examples,
                  const std::string& help) {
  const auto read = [=, &target](const std::string& text) {
    const auto value = parse(text);
    if (!value) throw CLI::ValidationError(fmt::format("{} {}: expected something like {}", name, text, examples));
    target = std::int64_t{*value};
  };
  command.add_option_function<std::string>(name, read, help)->type_name(examples);
}

void add_repeatable(CLI::App& command, const std::string& name, Words& target, const std::string& kind,
                    const std::string& help) {
  command.add_option(name, target, help)->type_name(kind)->allow_extra_args(false);
}

void add_shape_options(CLI::App& command, launch::JobShape& shape) {
  add_count<int>(command, "--workers", shape.workers, 1, kMaxRanks, "Default: 1");
  add_count<int>(command, "--servers", shape.servers, 0, kMaxRanks, "Default: 0");
  add_count<int>(command, "--max-restarts", shape.max_restarts, 0, kMaxRanks,
                 "In a row, without a newer checkpoint. Default: 3");
  command.add_option("--out", shape.out, "The folder of your own program's run, which shows its progress")
      ->type_name("DIR");
}

void add_resource_options(CLI::App& command, SubmitOptions& options) {
  launch::Request& request = options.request;
  add_count<int>(command, "--cores", request.worker.cores, 1, kMaxThreads, "For each worker. Default: 1");
  add_count<int>(command, "--gpus", request.worker.gpus, 0, kMaxGpus, "For each worker. Default: 0");
  add_count<int>(command, "--nodes", request.nodes, 1, kMaxRanks, "Default: as Slurm likes");
  add_count<int>(command, "--server-cores", options.server_cores, 1, kMaxThreads, "Default: --cores");
  add_quantity(command, "--server-memory", options.server_memory, launch::parse_mebibytes, "512M|4G",
               "Default: --memory");
  add_count<int>(command, "--server-gpus", request.server.gpus, 0, kMaxGpus, "Default: 0");
  command.add_option("--server-partition", options.server_partition, "Default: --partition")->type_name("NAME");
}

/// Gives the options that the command line lacks. CLI11 reads such files by itself only for the main command.
void apply_config(CLI::App& command, const std::string& file) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const auto text = storage::read_file(file, std::size_t{1} << 20U);
  std::istringstream stream(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  try {
    std::vector<CLI::Option*> filled;
    for (const CLI::ConfigItem& item : CLI::ConfigTOML().from_config(stream)) {
      if (item.name == "++" || item.name == "--") continue;  // a section's start and end
      std::string name = CLI::detail::to_lower(item.name);
      std::ranges::replace(name, '_', '-');
      CLI::Option* option = command.get_option_no_throw("--" + name);
      if (option == nullptr || name == "config" || name == "help")
        refuse("{}: {:?} is not an option of submit", file, name.substr(0, name.find(' ')));
      if (option->get_expected_max() <= 1 && !option->empty() && std::ranges::count(filled, option) == 0) continue;
      // The command line's values of a list come last, so that they win.
      const Words given = option->results();
      option->clear();
      option->add_result(item.inputs)->add_result(given);
      filled.push_back(option);
    }
    for (CLI::Option* option : filled) option->run_callback();
  } catch (const CLI::Error& error) {
    refuse("{}: {}", file, error.what());
  }
}

bool has_option(const Words& words, const std::string& name) {
  return std::ranges::any_of(words, [&](const std::string& word) { return option_in(word) == name; });
}

/// The nodes may see files that this host does not, or an earlier job may make them.
void warn_of_absent_files(const TrainOptions& options) {
  for (const Words& paths : {Words{options.solver, options.net == kLogisticNet ? "" : options.net}, options.data,
                             options.val, options.weights}) {
    for (const std::string& path : paths) {
      if (!path.empty() && storage::scheme_of(path).empty() && storage::glob(path).empty())
        fmt::print(stderr, "warning: {} is not here, and the job will fail unless its nodes have it\n", path);
    }
  }
}

/// Checks the options of `train` now, rather than after hours in the queue, and adds what the job implies.
void complete_training(launch::Request& request) {
  const TrainOptions options = parse_training(request.command);
  if (options.net.ends_with(".onnx") && options.objective.losses.empty()) refuse("train: an ONNX model needs a --loss");
  warn_of_absent_files(options);
  launch::JobShape& shape = request.shape;
  if (!has_option(request.command, "--servers")) {
    if (shape.servers > 0) request.command.insert(request.command.end(), {"--servers", std::to_string(shape.servers)});
  } else if (options.servers != shape.servers) {
    refuse("train has --servers {}, but submit has {}: give the count to submit alone", options.servers, shape.servers);
  }
  choose_sync_rule(options.sync, shape.servers, shape.workers);
  if (request.worker.gpus > 0 && !has_option(request.command, "--device"))
    request.command.insert(request.command.end(), {"--device", "cuda"});
  if (!options.out.empty() && !shape.out.empty() && options.out != shape.out)
    refuse("train and submit have different --out");
  request.adds_out = options.out.empty();
  if (shape.out.empty()) shape.out = options.out;
}

void take_command(launch::Request& request, Words words, const CLI::App& app) {
  if (words.size() > 1 && storage::file_name(words.front()) == "windlass") words.erase(words.begin());
  request.command = std::move(words);
  if (request.command.empty()) return;
  const std::string program = request.command.front();
  if (program == "train") complete_training(request);
  if (const auto* ours = app.get_subcommand_no_throw(program); ours != nullptr && ours->get_group() == kJobCommands) {
    request.command.insert(request.command.begin(), std::filesystem::read_symlink("/proc/self/exe"));
  } else if (!launch::find_program(program)) {
    refuse("{}: is neither a command of windlass that runs on ranks, nor a program that can be run", program);
  }
}

void add_submit_command(CLI::App& app, int& status, const Words& job_command) {
  const auto options = std::make_shared<SubmitOptions>();
  launch::Request& request = options->request;
  CLI::App& command =
      *app.add_subcommand("submit", "Run a command on Slurm, and restart it until it has finished")->footer(kExamples);
  command.usage("windlass submit [OPTIONS] -- train ... | PROGRAM ...");
  command.option_defaults()->group("The job");
  add_shape_options(command, request.shape);
  command.add_option("--name", request.name, "Of the job, and of its folder jobs/NAME-N")->type_name("NAME");
  add_repeatable(command, "--env", request.environment, "NAME=VALUE", "For every rank, beside your present variables");
  add_repeatable(command, "--stage", request.staged, "FILE",
                 "Copy a file or folder to each node's disk, and use the copy");
  command.add_option("--config", options->config, "Lines of NAME = VALUE for any of these options")->type_name("FILE");
  command.add_flag("--local", request.local,
                   "Run on this machine by mpirun, and follow the job unless --wait is given");
  command.add_flag("--wait", options->wait, "Wait until every rank is up, and print the cluster spec as JSON");
  command.add_flag("--dry-run", options->dry_run, "Only print the script");
  command.option_defaults()->group("Resources");
  add_resource_options(command, *options);
  command.option_defaults()->group("Slurm");
  add_slurm_options(command, request);
  add_count<int>(command, "--stop-margin", request.stop_margin, 1, kMaxSeconds,
                 "Checkpoint this long before the time limit. Default: 120")
      ->type_name("SECONDS");

  command.callback([options, job_command, &app, &command, &status] {
    if (!options->config.empty()) apply_config(command, options->config);
    launch::Request job = options->request;
    job.server.cores = options->server_cores.value_or(job.worker.cores);
    job.server.memory_mib = options->server_memory.value_or(job.worker.memory_mib);
    job.server.partition = options->server_partition.value_or(job.worker.partition);
    take_command(job, job_command, app);
    using enum launch::Submission;
    status = launch::submit(std::move(job), options->dry_run ? dry_run : options->wait ? wait : plain);
  });
}

void add_job_commands(CLI::App& app, int& status) {
  struct Options {
    std::string job;
    bool json = false;
    int patience = 300;
  };
  const auto options = std::make_shared<Options>();
  const auto add = [&](const std::string& name, const std::string& help) {
    CLI::App* command =
        app.add_subcommand(name, help)->footer(fmt::format("Examples:\n  windlass {0}\n  windlass {0} runs/a", name));
    command->add_option("job", options->job, "Its folder, name, id or run. Default: the newest under jobs/")
        ->type_name("JOB");
    return command;
  };
  CLI::App* show = add("status", "Show a job's state, ranks and progress, or why it failed");
  show->add_flag("--json", options->json, "For scripts");
  show->callback([options, &status] { status = launch::status(launch::JobFolder::find(options->job), options->json); });
  CLI::App* cancel = add("cancel", "End a job, after a checkpoint");
  add_count<int>(*cancel, "--patience", options->patience, 0, kMaxSeconds,
                 "For the checkpoint; 0 ends the job at once. Default: 300")
      ->type_name("SECONDS");
  cancel->callback([options, &status] {
    status = launch::cancel(launch::JobFolder::find(options->job), std::chrono::seconds(options->patience));
  });
}

void add_supervise_command(CLI::App& app, int& status, const Words& launcher) {
  const auto shape = std::make_shared<launch::JobShape>();
  CLI::App& command = *app.add_subcommand("supervise", "For the scripts of submit")->group("");
  add_shape_options(command, *shape);
  const auto* local = command.add_flag("--local");
  command.callback(
      [shape, local, launcher, &status] { status = launch::supervise(*shape, local->count() > 0, launcher); });
}

}  // namespace

void add_slurm_options(CLI::App& command, launch::Request& request) {
  command.add_option("--partition", request.worker.partition)->type_name("NAME");
  add_quantity(command, "--memory", request.worker.memory_mib, launch::parse_mebibytes, "512M|4G", "For each worker");
  command.add_option("--account", request.account)->type_name("NAME");
  add_quantity(command, "--time", request.minutes, launch::parse_minutes, "90m|2h|1-12:00:00",
               "For each start of the job");
  add_choice<launch::Launcher>(command, "--launcher", request.launcher,
                               {{"srun", launch::Launcher::srun}, {"mpirun", launch::Launcher::mpirun}},
                               "Default: srun, if it has a plugin for this MPI");
  command.add_option("--pmi", request.pmi, "srun's --mpi. Default: the site's")->type_name("PLUGIN");
  add_repeatable(command, "--sbatch", request.sbatch_options, "OPTION",
                 "One more option of sbatch, as in --sbatch=--qos=high");
}

void add_launch_commands(CLI::App& app, int& status, const Words& rest) {
  add_submit_command(app, status, rest);
  add_job_commands(app, status);
  add_supervise_command(app, status, rest);
}

}  // namespace windlass
