#include <array>
#include <cmath>
#include <functional>
#include <memory>

#include "base/fail.hpp"
#include "commands.hpp"
#include "shared_options.hpp"
#include "train/commands.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kMaxCacheMib = std::int64_t{1} << 24;
constexpr int kMaxInt = std::numeric_limits<int>::max();

constexpr const char* kExamples = R"(Examples:
  windlass train --solver data/lenet_solver.prototxt --out runs/lenet
  windlass train --net net.prototxt --data 'train/*.h5' --val val.h5 --optimizer adam --epochs 5
  windlass train --net model.onnx --data train.h5 --loss mse --optimizer adamw --schedule cosine --epochs 20
  windlass train --net logistic --data train.libsvm --val test.libsvm
  mpirun -n 4 windlass train --solver solver.prototxt --global-batch 256
  mpirun -n 10 windlass train --solver solver.prototxt --servers 2 --sync ssp --staleness 3)";

void add_interval(CLI::App& command, const std::string& name, std::int64_t least, const std::string& help,
                  const std::function<void(Interval)>& take) {
  const auto read = [=](const std::string& text) {
    const auto steps = number_within<std::int64_t>(text, least, kMaxSteps);
    if (!steps && text != "epoch") {
      throw CLI::ValidationError(
          fmt::format("{} {}: expected a number of steps{}, or 'epoch'", name, text, least > 0 ? " above 0" : ""));
    }
    take({.steps = steps.value_or(0), .each_epoch = !steps});
  };
  command.add_option_function<std::string>(name, read, help)->type_name("N|epoch");
}

template <typename Target>
void add_momentum(CLI::App& command, const std::string& name, Target& target, const std::string& help) {
  add_number(command, name, target, 0.0F, std::nextafter(1.0F, 0.0F), "a number that is at least 0 and below 1", help);
}

void add_length_options(CLI::App& command, TrainOptions& options) {
  auto* iters = add_count(command, "--iters", options.iters, 0, kMaxSteps, "Steps. Default: the solver's max_iter");
  add_positive<double>(command, "--epochs", options.epochs, "Passes over the data. Default without a solver: 10")
      ->excludes(iters);
  add_interval(command, "--val-every", 0,
               "0 validates only at the end. Default: the solver's test_interval, else epoch",
               [&options](Interval interval) { options.val_every = interval; });
  command.add_flag("--no-val", options.no_val, "Never validate")->excludes("--val", "--val-every");
  add_count(command, "--log-every", options.log_every, 1, kMaxSteps,
            "Steps between records of the loss. Default: the solver's display, else ten a run, at most 100 apart");
  add_count<std::uint64_t>(command, "--seed", options.seed, 0, std::numeric_limits<std::uint64_t>::max(),
                           "Default: the solver's random_seed, else 1");
}

void add_batch_options(CLI::App& command, TrainOptions& options) {
  auto* batch = add_count(command, "--batch", options.batch, 1, kMaxBatch, "For each worker. Default: the net's");
  add_count(command, "--global-batch", options.global_batch, 1, kMaxBatch, "Over all workers; need not divide evenly")
      ->excludes(batch);
  add_count(command, "--micro-batch", options.micro_batch, 1, kMaxBatch, "The most that a worker computes at once");
  add_choice<Sharding>(command, "--sharding", options.sharding,
                       {{"shuffle", Sharding::shuffle},
                        {"round-robin", Sharding::round_robin},
                        {"contiguous", Sharding::contiguous},
                        {"random", Sharding::random},
                        {"overlap", Sharding::overlap}},
                       "A new order each epoch (the default), Caffe's order, or fixed rows for each worker");
}

RateSchedule parse_schedule(const std::string& text) {
  if (text == "constant") return {};
  if (text == "cosine") return {.policy = RatePolicy::cosine};
  if (text == "linear") return {.policy = RatePolicy::poly, .power = 1};
  const auto words = CLI::detail::split(text, ':');
  if (words.size() == 3 && words[0] == "step") {
    const auto steps = number_within<std::int64_t>(words[1], 1, kMaxSteps);
    const auto factor = number_within(words[2], 0.0, 1.0);
    if (steps && factor) return {.policy = RatePolicy::step, .gamma = *factor, .step_size = *steps};
  }
  throw CLI::ValidationError(fmt::format(
      "--schedule {}: expected constant, cosine, linear or step:STEPS:FACTOR, such as step:1000:0.1", text));
}

void add_optimizer_options(CLI::App& command, TrainOptions& options) {
  CLI::Option* rule = add_choice<UpdateRule>(command, "--optimizer", options.optimizer,
                                             {{"sgd", UpdateRule::sgd},
                                              {"nesterov", UpdateRule::nesterov},
                                              {"adagrad", UpdateRule::adagrad},
                                              {"rmsprop", UpdateRule::rmsprop},
                                              {"adadelta", UpdateRule::adadelta},
                                              {"adam", UpdateRule::adam},
                                              {"adamw", UpdateRule::adam},
                                              {"ftrl", UpdateRule::adagrad}},
                                             "Default: the solver's, else sgd; for --net logistic, adagrad");
  rule->each([&options](const std::string& name) {
    options.ftrl = name == "ftrl";
    options.decoupled_decay = name == "adamw";
  });
  for (const auto& [name, penalty] : {std::pair{"--l1", &options.l1}, {"--l2", &options.l2}}) {
    add_number(command, name, *penalty, 0.0F, std::numeric_limits<float>::max(), "a number that is at least 0",
               "For --net logistic: this penalty's factor, beside the mean loss. Default: 0");
  }
  add_positive<double>(command, "--lr", options.lr, "The base learning rate");
  add_momentum(command, "--momentum", options.momentum, "For all but adagrad and rmsprop");
  add_number(command, "--weight-decay", options.weight_decay, 0.0F, std::numeric_limits<float>::max(),
             "a number that is at least 0", "Default: the solver's, else 0, or 0.01 for adamw");
  add_momentum(command, "--beta2", options.beta2, "Of adam and adamw, whose first beta is --momentum. Default: 0.999");
  add_positive<float>(command, "--epsilon", options.epsilon, "Added to the rule's divisor. Default: 1e-8");
  const auto read_schedule = [&options](const std::string& text) { options.schedule = parse_schedule(text); };
  command
      .add_option_function<std::string>("--schedule", read_schedule,
                                        "Of the rate. Default: the solver's, else constant")
      ->type_name("constant|cosine|linear|step:STEPS:FACTOR");
  add_count(command, "--warmup", options.warmup, 0, kMaxSteps, "Steps over which the rate rises, before the schedule");
  add_positive<float>(command, "--clip-norm", options.clip_norm, "The most that the mean gradient's L2 norm may be");
}

void add_sync_options(CLI::App& command, TrainOptions& options) {
  SyncOptions& sync = options.sync;
  add_count<int>(command, "--servers", options.servers, 0, kMaxInt,
                 "The first N ranks hold the parameters. Default: 0");
  add_choice<SyncMode>(command, "--sync", sync.mode, sync_modes(), "Default: bsp with servers, else allreduce");
  add_count<int>(command, "--staleness", sync.staleness, 0, kMaxInt,
                 "Under ssp, the pushes that a worker may be ahead of the slowest. Default: 3");
  add_count<int>(command, "--backup-workers", sync.backup_workers, 0, kMaxInt,
                 "Under bsp, a round does not wait for the last N workers");
  add_interval(command, "--push-every", 1, "Local steps between pushes. Default: 1", [&sync](Interval interval) {
    sync.push_every_epoch = interval.each_epoch;
    if (!interval.each_epoch) sync.push_every = interval.steps;
  });
  command.add_flag("--average", sync.average, "Average the workers' models, instead of summing their gradients");
  add_positive<float>(command, "--outer-lr", sync.outer_lr, "Take a Nesterov step on the averaged change, such as 0.7");
  add_momentum(command, "--outer-momentum", sync.outer_momentum, "Of that step, such as 0.9");
  add_choice<Switch>(command, "--sync-batchnorm", options.sync_batchnorm,
                     {{"auto", Switch::automatic}, {"on", Switch::on}, {"off", Switch::off}},
                     "BatchNorm over the global batch. Default: auto, when a worker has under 16 samples");
  add_choice<bool>(command, "--wire", options.bf16_wire, {{"fp32", false}, {"bf16", true}},
                   "What gradients and weight changes cross between hosts as. Default: fp32");
  add_choice<bool>(
      command, "--factors", options.factors, {{"auto", true}, {"off", false}},
      "Between hosts, send a dense layer's inputs and output gradients if they are smaller. Default: auto");
}

/// "90s", "1.5m" or "2h" in seconds.
std::optional<double> duration_of(const std::string& text) {
  constexpr double kMaxCount = 1e9;
  constexpr std::array kUnits{std::pair{'s', 1.0}, std::pair{'m', 60.0}, std::pair{'h', 3600.0}};
  for (const auto& [letter, seconds] : kUnits) {
    if (!text.ends_with(letter)) continue;
    const auto count = number_within(text.substr(0, text.size() - 1), 0.0, kMaxCount);
    if (count && *count > 0) return *count * seconds;
  }
  return std::nullopt;
}

void add_checkpoint_options(CLI::App& command, CheckpointOptions& options) {
  const auto read_interval = [&options](const std::string& text) {
    const auto steps = number_within<std::int64_t>(text, 0, kMaxSteps);
    const auto seconds = duration_of(text);
    if (!steps && !seconds && text != "epoch") {
      throw CLI::ValidationError(fmt::format(
          "--checkpoint-every {}: expected a number of steps, 'epoch', or a time such as 30s or 10m", text));
    }
    options.every = {.steps = steps.value_or(0), .each_epoch = text == "epoch"};
    options.every_seconds = seconds.value_or(0);
  };
  const auto read_limit = [&options](const std::string& text) {
    options.max_seconds = duration_of(text) ? duration_of(text) : duration_of(text + "s");
    if (!options.max_seconds) {
      throw CLI::ValidationError(fmt::format("--max-time {}: expected a time such as 90s, 55m or 12h", text));
    }
  };
  command
      .add_option_function<std::string>("--checkpoint-every", read_interval, "0 saves only at the end. Default: 10m")
      ->type_name("N|epoch|30s|10m");
  add_count<int>(command, "--keep", options.keep, 0, kMaxInt,
                 fmt::format("The newest checkpoints that stay; 0 writes none. Default: {}", options.keep));
  add_count<int>(command, "--patience", options.patience, 1, kMaxInt, "Finish after N validations that are no better");
  command
      .add_option_function<std::string>("--max-time", read_limit, "Save and exit with status 75 before this has passed")
      ->type_name("90s|55m|12h");
  command
      .add_option("--snapshot", options.snapshot, "Start a new run from a .solverstate, a checkpoint or another run")
      ->type_name("PATH");
}

void add_measuring_options(CLI::App& command, TrainOptions& options) {
  command.add_flag("--trace", options.trace, "Write trace.json, a timeline of all ranks for Perfetto");
  const auto read = [&options](const std::string& text) {
    constexpr double kMaxFactor = 1e6;
    const auto colon = text.find(':');
    const auto index = number_within(text.substr(0, colon), 0, kMaxInt);
    const auto factor = number_within(colon == std::string::npos ? "" : text.substr(colon + 1), 1.0, kMaxFactor);
    if (!index || !factor) {
      throw CLI::ValidationError(fmt::format(
          "--slow-worker {}: expected a worker's index and a factor from 1 to {}, such as 1:3", text, kMaxFactor));
    }
    options.slow_worker = SlowWorker{*index, *factor};
  };
  command.add_option_function<std::string>("--slow-worker", read, "Make one worker a straggler, to compare sync modes")
      ->type_name("INDEX:FACTOR");
}

CLI::App& declare_training(CLI::App& app, TrainOptions& options) {
  CLI::App& command = *app.add_subcommand("train", "Train a net")->group(kJobCommands)->footer(kExamples);

  command.option_defaults()->group("Input and output");
  add_net_options(command, options);
  command.add_option("--val", options.val, "Likewise, for validation")->type_name("PATH");
  command.add_option("--weights", options.weights, "Initial weights, loaded in order")->type_name("FILE");
  command
      .add_option("--out", options.out,
                  "The run's folder, where the same command continues it. Default: a new one under runs/")
      ->type_name("DIR");
  add_image_options(command, options.images, true, true);
  command.option_defaults()->group("The run");
  add_length_options(command, options);
  add_batch_options(command, options);
  command.add_flag("--as-exported", options.objective.as_exported, "Train an ordinary PyTorch export as it is");
  command.option_defaults()->group("The optimizer");
  add_optimizer_options(command, options);
  command.option_defaults()->group("Combining the workers' results");
  add_sync_options(command, options);
  command.option_defaults()->group("Checkpoints");
  add_checkpoint_options(command, options.checkpoints);
  command.option_defaults()->group("The job");
  add_count(command, "--cache", options.cache_mib, 1, kMaxCacheMib,
            fmt::format("Decompressed HDF5 data that a host keeps. Default: {}", options.cache_mib))
      ->type_name("MiB");
  add_machine_options(command, options.machine);
  add_measuring_options(command, options);
  return command;
}

}  // namespace

void add_train_command(CLI::App& app, int& status) {
  const auto options = std::make_shared<TrainOptions>();
  declare_training(app, *options).callback([options, &status] { status = run_train(*options); });
}

TrainOptions parse_training(const Words& command) {
  CLI::App app;
  TrainOptions options;
  declare_training(app, options);
  try {
    app.parse(Words(command.rbegin(), command.rend()));
  } catch (const CLI::ParseError& error) {
    refuse("train: {} (see 'windlass train --help')", error.what());
  }
  return options;
}

}  // namespace windlass
