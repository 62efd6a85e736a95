#include <cmath>
#include <memory>

#include "commands.hpp"
#include "shared_options.hpp"
#include "train/commands.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kMaxCacheMib = std::int64_t{1} << 24;

constexpr const char* kExamples = R"(Examples:
  windlass train --solver data/lenet_solver.prototxt --out runs/lenet
  windlass train --net net.prototxt --data 'train/*.h5' --val val.h5 --optimizer adam --epochs 5
  mpirun -n 4 windlass train --solver solver.prototxt --global-batch 256
  mpirun -n 10 windlass train --solver solver.prototxt --servers 2)";

void add_length_options(CLI::App& command, TrainOptions& options) {
  auto* iters = add_count(command, "--iters", options.iters, 0, kMaxSteps, "Steps. Default: the solver's max_iter");
  add_positive<double>(command, "--epochs", options.epochs, "Passes over the data. Default without a solver: 10")
      ->excludes(iters);
  const auto read_interval = [&options](const std::string& text) {
    const auto steps = number_within<std::int64_t>(text, 0, kMaxSteps);
    if (!steps && text != "epoch") {
      throw CLI::ValidationError(fmt::format("--val-every {}: expected a number of steps, or 'epoch'", text));
    }
    options.val_every = Interval{.steps = steps.value_or(0), .each_epoch = !steps};
  };
  command
      .add_option_function<std::string>("--val-every", read_interval,
                                        "0 validates only at the end. Default: the solver's test_interval, else epoch")
      ->type_name("N|epoch");
  add_count<std::uint64_t>(command, "--seed", options.seed, 0, std::numeric_limits<std::uint64_t>::max(),
                           "Default: the solver's random_seed, else 1");
}

void add_batch_options(CLI::App& command, TrainOptions& options) {
  auto* batch = add_count(command, "--batch", options.batch, 1, kMaxBatch, "For each worker. Default: the net's");
  add_count(command, "--global-batch", options.global_batch, 1, kMaxBatch, "Over all workers; need not divide evenly")
      ->excludes(batch);
  add_count(command, "--micro-batch", options.micro_batch, 1, kMaxBatch, "The most that a worker computes at once");
  add_choice<Sharding>(command, "--sharding", options.sharding,
                       {{"shuffle", Sharding::shuffle}, {"round-robin", Sharding::round_robin}},
                       "A new order each epoch (the default), or Caffe's order");
}

void add_optimizer_options(CLI::App& command, TrainOptions& options) {
  add_choice<UpdateRule>(command, "--optimizer", options.optimizer,
                         {{"sgd", UpdateRule::sgd},
                          {"nesterov", UpdateRule::nesterov},
                          {"adagrad", UpdateRule::adagrad},
                          {"rmsprop", UpdateRule::rmsprop},
                          {"adadelta", UpdateRule::adadelta},
                          {"adam", UpdateRule::adam}},
                         "Default: the solver's, else sgd");
  add_positive<double>(command, "--lr", options.lr, "The base learning rate");
  add_number(command, "--momentum", options.momentum, 0.0F, std::nextafter(1.0F, 0.0F),
             "a number that is at least 0 and below 1", "For all but adagrad and rmsprop");
  add_number(command, "--weight-decay", options.weight_decay, 0.0F, std::numeric_limits<float>::max(),
             "a number that is at least 0", "Default: the solver's, else 0");
  add_positive<float>(command, "--clip-norm", options.clip_norm, "The most that the mean gradient's L2 norm may be");
}

}  // namespace

void add_train_command(CLI::App& app, int& status) {
  const auto options = std::make_shared<TrainOptions>();
  CLI::App& command = *app.add_subcommand("train", "Train a net")->group(kJobCommands)->footer(kExamples);

  command.option_defaults()->group("Input and output");
  add_net_options(command, *options);
  command.add_option("--val", options->val, "Likewise, for validation")->type_name("PATH");
  command.add_option("--weights", options->weights, "Initial weights, loaded in order")->type_name("FILE");
  command.add_option("--out", options->out, "The run's folder. Default: a new one under runs/")->type_name("DIR");
  command.option_defaults()->group("The run");
  add_length_options(command, *options);
  add_batch_options(command, *options);
  command.option_defaults()->group("The optimizer");
  add_optimizer_options(command, *options);
  command.option_defaults()->group("The job");
  add_count<int>(command, "--servers", options->servers, 0, std::numeric_limits<int>::max(),
                 "The first N ranks hold the parameters. Default: 0");
  add_choice<SyncMode>(command, "--sync", options->sync, {{"allreduce", SyncMode::allreduce}, {"bsp", SyncMode::bsp}},
                       "Default: bsp with servers, else allreduce");
  add_count(command, "--cache", options->cache_mib, 1, kMaxCacheMib,
            fmt::format("Decompressed HDF5 data that a host keeps. Default: {}", options->cache_mib))
      ->type_name("MiB");
  add_machine_options(command, options->machine);

  command.callback([options, &status] { status = run_train(*options); });
}

}  // namespace windlass
