#include "train/run_definition.hpp"

#include <fmt/ranges.h>

#include <array>

#include "checkpoint/checksum.hpp"

namespace windlass {
namespace {

constexpr std::string_view kLayer = "layer ";
constexpr std::string_view kOptimizer = "optimizer";
constexpr std::string_view kWeights = "weights";

/// In the order of their enumerations.
constexpr auto kRules = std::to_array({"sgd", "nesterov", "adagrad", "rmsprop", "adadelta", "adam"});
constexpr auto kPolicies = std::to_array({"fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid", "cosine"});

template <typename Enum, typename Names>
std::string name_of(Enum value, const Names& names) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : std::to_string(index);
}

const char* name_of(Sharding sharding) {
  switch (sharding) {
    case Sharding::shuffle:
      break;
    case Sharding::round_robin:
      return "round-robin";
    case Sharding::contiguous:
      return "contiguous";
    case Sharding::random:
      return "random";
    case Sharding::overlap:
      return "overlap";
  }
  return "shuffle";
}

}  // namespace

std::vector<Setting> definition_of(const RunSettings& run) {
  const OptimizerSettings& optimizer = run.optimizer;
  const RateSchedule& schedule = optimizer.schedule;
  const bool holds_gradients =
      optimizer.as_pytorch && (optimizer.rule == UpdateRule::sgd || optimizer.rule == UpdateRule::nesterov);
  // Solver files hold floats, and the same rate as a flag must not differ from theirs.
  const auto rounded = [](double value) { return static_cast<float>(value); };
  std::vector<Setting> settings{
      {"seed", std::to_string(run.seed)},
      {"sharding", name_of(run.sharding)},
      {std::string(kOptimizer), name_of(optimizer.rule, kRules) + (holds_gradients ? " as in PyTorch" : "")},
      {"learning rate", fmt::to_string(rounded(schedule.base_rate))},
      {"lr_policy", name_of(schedule.policy, kPolicies)}};
  const auto add = [&](const char* name, auto value, decltype(value) usual = {}) {
    if (value != usual) settings.push_back({name, fmt::format("{}", value)});
  };
  const OptimizerSettings usual;
  add("gamma", rounded(schedule.gamma));
  add("power", rounded(schedule.power));
  add("stepsize", schedule.step_size);
  if (!schedule.step_values.empty()) settings.push_back({"stepvalue", fmt::format("{}", schedule.step_values)});
  add("momentum", optimizer.momentum);
  add("momentum2", optimizer.momentum2, usual.momentum2);
  add("rms_decay", optimizer.rms_decay, usual.rms_decay);
  add("delta", optimizer.delta, usual.delta);
  add("weight decay", optimizer.weight_decay);
  add("decoupled decay", optimizer.decoupled_decay);
  add("warm-up", schedule.warmup_steps);
  add("L1 decay", optimizer.l1_decay);
  add("clip norm", optimizer.clip_norm.value_or(0));
  return settings;
}

std::vector<Setting> definition_of(const Dataset& data) {
  constexpr std::int64_t kSamplesAtEachEnd = 4;
  std::vector<std::string> names;
  std::vector<std::vector<std::byte>> values;
  std::vector<std::byte*> arrays;
  for (const Field& field : data.fields()) {
    names.push_back(field.name + " " + to_string(field.shape));
    arrays.push_back(values.emplace_back(field.sample_bytes()).data());
  }
  Checksum checksum;
  for (std::int64_t sample = 0; sample < data.size(); ++sample) {
    if (sample == kSamplesAtEachEnd) sample = std::max(sample, data.size() - kSamplesAtEachEnd);
    data.read({&sample, 1}, arrays);
    for (const auto& field : values) checksum.add(bytes_of(field));
  }
  return {{"training samples", std::to_string(data.size())},
          {"training data's fields", fmt::format("{}", fmt::join(names, ", "))},
          {"checksum of the first and last training samples", checksum.digits()}};
}

std::vector<Setting> definition_of(const Model& model) {
  std::vector<Setting> settings{{std::string(kWeights), std::to_string(model.parameters().weight_count())}};
  for (const LayerSummary& layer : model.describe(Phase::train, 1)) {
    if (layer.parameters == 0) continue;
    settings.push_back(
        {std::string(kLayer) + layer.name, fmt::format("{} with {} parameters", layer.type, layer.parameters)});
  }
  for (auto& [name, text] : model.layer_texts()) settings.push_back({"definition of " + name, std::move(text)});
  return settings;
}

bool shapes_the_state(const Setting& setting) {
  return setting.name == kOptimizer || setting.name == kWeights || setting.name.starts_with(kLayer);
}

}  // namespace windlass
