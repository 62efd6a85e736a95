#include <algorithm>
#include <memory>

#include "base/fail.hpp"
#include "commands.hpp"
#include "data/statistics.hpp"
#include "data/summary.hpp"
#include "shared_options.hpp"
#include "storage/staging.hpp"
#include "storage/storage.hpp"
#include "train/commands.hpp"
#include "train/export_command.hpp"

namespace windlass {
namespace {

constexpr const char* kExamples = R"(Examples:
  windlass inspect data/lenet.prototxt
  windlass inspect net.prototxt --data train_lmdb --phase test
  windlass inspect data/lenet.prototxt --profile
  windlass inspect 'train/*.h5' --statistics
  windlass inspect s3://bucket/train          lists a URL and tries the credentials; with --data, fetches and reads it)";

constexpr const char* kExportExamples = R"(Examples:
  windlass export runs/lenet --out lenet.onnx
  windlass export --net deploy.prototxt --weights model.caffemodel --features fc7,prob --out net.onnx)";

struct InspectOptions : NetOptions {
  std::vector<std::string> paths;
  std::optional<Phase> phase;
  bool profile = false;
  bool statistics = false;
  int threads = 1;
};

std::string inspect(InspectOptions options) {
  const bool names_net = !options.net.empty() || !options.solver.empty();
  if (!names_net && options.data.empty() && !options.paths.empty() &&
      std::ranges::all_of(options.paths, storage::is_remote)) {
    std::string text;
    for (const auto& url : options.paths) text += storage::describe_remote(url);
    return text;
  }
  if (!names_net && options.paths.empty()) {
    if (options.data.empty()) refuse("give a net or a data set to inspect");
    options.paths = std::exchange(options.data, {});
  }
  if (!options.paths.empty() && is_dataset(options.paths.front())) {
    if (names_net || !options.data.empty() || options.batch || options.phase || options.profile) {
      refuse("{} is a data set, which takes no options; to inspect a net on it, give it as --data", options.paths[0]);
    }
    return to_string(summarize_dataset(options.paths, options.images)) +
           (options.statistics ? describe_values(options.paths, options.images) : "");
  }
  if (options.statistics) refuse("--statistics describes a data set, which goes in place of the net");
  if (options.paths.size() + (options.net.empty() ? 0 : 1) > 1) refuse("inspect takes one net at a time");
  if (!options.paths.empty()) options.net = options.paths.front();
  options.objective.only_inspects = true;
  return describe_net(options, options.phase.value_or(Phase::train),
                      options.profile ? std::optional(options.threads) : std::nullopt);
}

}  // namespace

void add_inspect_command(CLI::App& app) {
  const auto options = std::make_shared<InspectOptions>();
  CLI::App& command =
      *app.add_subcommand("inspect", "Show a net's layers, or a data set's shapes and labels")->footer(kExamples);
  command.add_option("path", options->paths, "A net, the files of a data set, or a URL to list")->type_name("PATH");
  add_net_options(command, *options);
  add_image_options(command, options->images, true, true);
  add_count(command, "--batch", options->batch, 1, kMaxBatch, "Default: the net's");
  add_choice<Phase>(command, "--phase", options->phase, {{"train", Phase::train}, {"test", Phase::test}},
                    "Default: train");
  command.add_flag("--statistics", options->statistics, "Read all data, and show each channel's mean and spread");
  auto* profile = command.add_flag("--profile", options->profile, "Time each kernel of a step on this CPU");
  add_count<int>(command, "--threads", options->threads, 1, kMaxThreads, "Default: 1")->needs(profile);
  command.callback([options] { fmt::print("{}", inspect(*options)); });
}

void add_export_command(CLI::App& app) {
  const auto options = std::make_shared<ExportOptions>();
  CLI::App& command = *app.add_subcommand("export", "Write a trained net as ONNX")->footer(kExportExamples);
  command.add_option("run", options->run, "A run's folder or a checkpoint")->type_name("DIR");
  command.add_option("--out", options->out, "A new .onnx file")->type_name("FILE")->required();
  add_net_options(command, *options);
  command.add_option("--weights", options->weights, "Trained weights, loaded in order")->type_name("FILE");
  command.add_option("--features", options->features, "A Caffe net's blobs to give. Default: its outputs")
      ->type_name("A,B")
      ->delimiter(',');
  command.callback([options] {
    export_net(*options);
    fmt::print("Wrote {}\n", options->out);
  });
}

}  // namespace windlass
