// The two commands that use a trained model: test and predict.

#include <memory>

#include "commands.hpp"
#include "shared_options.hpp"
#include "train/commands.hpp"

namespace windlass {
namespace {

constexpr const char* kTestExamples = R"(Examples:
  windlass test runs/lenet
  mpirun -n 4 windlass test --solver solver.prototxt --weights model.caffemodel --data test_lmdb)";

constexpr const char* kPredictExamples = R"(Examples:
  windlass predict runs/lenet --out scores.csv
  mpirun -n 4 windlass predict runs/caffenet --data val_lmdb --features fc7,fc8 --out features.h5
  windlass predict --net deploy.prototxt --weights model.caffemodel --data photos --mean 104,117,123 --out p.jsonl)";

void add_model_options(CLI::App& command, TestOptions& options) {
  command.add_option("run", options.run, "A run's folder or a checkpoint, with the net and validation data it had")
      ->type_name("DIR");
  add_net_options(command, options);
  command.add_option("--weights", options.weights, "Trained weights, loaded in order")->type_name("FILE");
  add_count(command, "--batch", options.batch, 1, kMaxBatch,
            "The most that a rank computes at once. Default: the net's");
  add_machine_options(command, options.machine);
  add_image_options(command, options.images, true);
}

}  // namespace

void add_test_command(CLI::App& app, int& status) {
  const auto options = std::make_shared<TestOptions>();
  CLI::App& command = *app.add_subcommand("test", "Score trained weights on every sample once");
  command.group(kJobCommands)->footer(kTestExamples);
  add_model_options(command, *options);
  command.callback([options, &status] { status = run_test(*options); });
}

void add_predict_command(CLI::App& app, int& status) {
  const auto options = std::make_shared<PredictOptions>();
  CLI::App& command = *app.add_subcommand("predict", "Write a trained model's outputs or features for every sample");
  command.group(kJobCommands)->footer(kPredictExamples);
  command.add_option("--out", options->out, "A new .h5, .jsonl or .csv file")->type_name("FILE")->required();
  add_choice<PredictionFormat>(
      command, "--out-format", options->out_format,
      {{"hdf5", PredictionFormat::hdf5}, {"jsonl", PredictionFormat::json_lines}, {"csv", PredictionFormat::csv}},
      "Default: by the name");
  command.add_option("--features", options->features, "The blobs to write. Default: the outputs")
      ->type_name("A,B")
      ->delimiter(',');
  add_model_options(command, *options);
  command.callback([options, &status] { status = run_predict(*options); });
}

}  // namespace windlass
