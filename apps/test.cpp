#include <memory>

#include "commands.hpp"
#include "shared_options.hpp"
#include "train/commands.hpp"

namespace windlass {
namespace {

constexpr const char* kExamples = R"(Examples:
  windlass test --net data/lenet.prototxt --weights runs/lenet/model.caffemodel
  mpirun -n 4 windlass test --solver solver.prototxt --weights model.caffemodel --data test_lmdb)";

}  // namespace

void add_test_command(CLI::App& app, int& status) {
  const auto options = std::make_shared<TestOptions>();
  CLI::App& command =
      *app.add_subcommand("test", "Score trained weights on every sample once")->group(kJobCommands)->footer(kExamples);
  add_net_options(command, *options);
  command.add_option("--weights", options->weights, "The weights to score")->type_name("FILE")->required();
  add_count(command, "--batch", options->batch, 1, kMaxBatch,
            "The most that a rank computes at once. Default: the net's");
  add_machine_options(command, options->machine);
  command.callback([options, &status] { status = run_test(*options); });
}

}  // namespace windlass
