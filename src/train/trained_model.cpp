#include "train/trained_model.hpp"

#include "base/fail.hpp"
#include "checkpoint/run_state.hpp"
#include "formats/onnx/onnx_model.hpp"
#include "storage/storage.hpp"
#include "train/logistic/logistic.hpp"

namespace windlass {
namespace {

/// The options, with what they leave open taken from the run that they name.
TestOptions completed(TestOptions options) {
  if (options.net.empty() && onnx::is_onnx(options.run)) options.net = std::exchange(options.run, "");
  if (options.run.empty() && options.weights.empty() && onnx::is_onnx(options.net)) return options;
  if (options.run.empty() && options.weights.empty()) refuse("give a run's folder, a checkpoint or --weights");
  if (options.run.empty()) options.run = options.weights.back();
  if (options.weights.empty()) options.weights = {options.run};
  const auto inputs = read_run_inputs(options.run);
  if (!inputs) {
    if (!options.net.empty() || !options.solver.empty() || names_logistic_model(options)) return options;
    refuse("{}: {}, so give --solver or --net", storage::public_name(options.run),
           storage::exists(options.run) ? "is not a run's folder or a checkpoint in one" : "there is no such run");
  }
  if (options.net.empty() && options.solver.empty()) {
    options.solver = inputs->solver;
    options.net = onnx::is_onnx(inputs->net) ? find_weights(options.run, "model.onnx") : inputs->net;
  }
  if (options.objective.losses.empty()) options.objective.losses = inputs->losses;
  if (options.objective.metrics.empty()) options.objective.metrics = inputs->metrics;
  if (options.data.empty()) options.data = inputs->val;
  const bool binds_anew = !options.images.arrays.bindings.empty();
  const auto given = image_flags(std::exchange(options.images, {}));
  for (const auto& [flag, value] : inputs->image_flags) set_image_option(options.images, flag, value);
  if (binds_anew) options.images.arrays.bindings.clear();
  for (const auto& [flag, value] : given) set_image_option(options.images, flag, value);
  return options;
}

}  // namespace

std::unique_ptr<TrainedModel> open_trained_model(const TestOptions& options, Cluster& cluster, const Machine& machine) {
  const TestOptions all = completed(options);
  return (names_logistic_model(all) ? open_logistic_model : open_trained_net)(all, cluster, machine);
}

}  // namespace windlass
