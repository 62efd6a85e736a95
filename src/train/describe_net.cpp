#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "train/commands.hpp"
#include "train/logistic/logistic.hpp"
#include "train/phase_data.hpp"
#include "train/profile.hpp"
#include "train/run_settings.hpp"

namespace windlass {
namespace {

std::string outputs_of(const LayerSummary& layer) {
  std::string text;
  for (const auto& output : layer.outputs) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", output.name, to_string(output.shape));
  }
  return text;
}

}  // namespace

NetOutline outline_net(const NetOptions& options) {
  if (options.net == kLogisticNet) return {options.net, options.batch.value_or(kLargestLogisticBatch)};
  const Solver solver = choose_solver(options);
  const std::int64_t batch = load_model(solver.model, kDefaultSeed)->sources(Phase::train).front().batch;
  NetOutline outline{std::filesystem::path(solver.model.train.path).stem(),
                     options.batch.value_or(batch) * solver.iter_size,
                     {solver.model.train.path}};
  if (!options.solver.empty()) outline.files.push_back(options.solver);
  return outline;
}

std::string describe_net(const NetOptions& options, Phase phase, std::optional<int> profile_threads) {
  const auto model = load_model(choose_solver(options).model, kDefaultSeed);
  bind_alone(*model, phase, {"--data", options.data, {}, options.images});
  const std::int64_t batch = options.batch.value_or(model->sources(phase).front().batch);
  if (profile_threads) return profile_net(*model, phase, batch, *profile_threads);

  std::vector<std::vector<std::string>> rows{{"layer", "type", "outputs", "parameters", "FLOPs"}};
  std::int64_t parameters = 0;
  double flops = 0;
  for (const LayerSummary& layer : model->describe(phase, batch)) {
    rows.push_back({layer.name, layer.type, outputs_of(layer), std::to_string(layer.parameters),
                    fmt::format("{:.0f}", layer.flops)});
    parameters += layer.parameters;
    flops += layer.flops;
  }
  rows.push_back({"total", "", "", std::to_string(parameters), fmt::format("{:.0f}", flops)});
  return fmt::format("{}, {} phase, one forward pass over a batch of {}\n{}",
                     model->name().empty() ? "Net" : model->name(), phase == Phase::train ? "TRAIN" : "TEST", batch,
                     text_table(rows, 3));
}

}  // namespace windlass
