#include "train/export_command.hpp"

#include "base/fail.hpp"
#include "checkpoint/run_state.hpp"
#include "formats/onnx/onnx_model.hpp"
#include "formats/onnx/writing.hpp"
#include "storage/storage.hpp"
#include "train/phase_data.hpp"
#include "train/run_settings.hpp"
#include "train/weights.hpp"

namespace windlass {
namespace {

void complete_from_run(ExportOptions& options) {
  if (options.weights.empty()) options.weights = {options.run};
  if (!options.net.empty() || !options.solver.empty()) return;
  const auto inputs = read_run_inputs(options.run);
  if (!inputs) refuse("{}: is not a run's folder or a checkpoint; give --net and --weights", options.run);
  options.solver = inputs->solver;
  options.net = onnx::is_onnx(inputs->net) ? find_weights(options.run, "model.onnx") : inputs->net;
  if (options.data.empty()) options.data = inputs->val.empty() ? inputs->data : inputs->val;
}

}  // namespace

void export_net(ExportOptions options) {
  if (!options.run.empty()) complete_from_run(options);
  const ModelSpec spec = choose_solver(options).model;
  const auto model = load_model(spec, kDefaultSeed);
  const bool is_onnx = onnx::is_onnx(spec.train.path);
  if (is_onnx && !options.features.empty()) refuse("--features: an ONNX model keeps the outputs that it has");
  if (!is_onnx && options.weights.empty()) refuse("give a run's folder, a checkpoint or --weights");
  if (!is_onnx) bind_alone(*model, Phase::test, {"--data", options.data, {}, options.images});

  std::vector<float> weights(model->parameters().weight_count());
  std::vector<float> buffers(model->parameters().buffer_count());
  const Arenas arenas{.weights = weights, .buffers = buffers};
  require_weights(*model, options.weights, arenas);
  if (!is_onnx && options.features.empty()) options.features = usual_outputs(model->build(Phase::test, 1));
  storage::write_file(options.out,
                      is_onnx ? model->serialize(arenas) : onnx::write_test_phase(*model, arenas, options.features));
}

}  // namespace windlass
