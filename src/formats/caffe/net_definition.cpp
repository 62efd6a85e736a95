#include "formats/caffe/net_definition.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "formats/caffe/layer.hpp"

namespace windlass::caffe {
namespace {

constexpr int kMaxLayers = 10'000;

struct State {
  Phase phase = Phase::train;
  std::int64_t level = 0;
  std::set<std::string> stages;

  bool meets(const Block& rule) const {
    const auto active = [&](const std::string& stage) { return stages.contains(stage); };
    return phase_of(rule, phase) == phase && level >= rule.given<std::int64_t>("min_level").value_or(level) &&
           level <= rule.given<std::int64_t>("max_level").value_or(level) &&
           std::ranges::all_of(rule.all<std::string>("stage"), active) &&
           std::ranges::none_of(rule.all<std::string>("not_stage"), active);
  }

  bool keeps(const Block& layer) const {
    const auto any = [&](const char* rules) {
      return std::ranges::any_of(layer.all<Block>(rules), [&](const Block& rule) { return meets(rule); });
    };
    if (!layer.has("include")) return !any("exclude");
    if (layer.has("exclude")) layer.refuse_at("exclude", "a layer has include rules or exclude rules, not both");
    return any("include");
  }
};

Block open_net(const NetSpec& spec) {
  if (!spec.inside_solver) return Block::read(spec.path, Block::FileKind::net);
  const Block solver = Block::read(spec.path, Block::FileKind::solver);
  if (spec.test_net_param) return solver.get<Block>("test_net_param", *spec.test_net_param);
  return solver.child(solver.has("net_param") ? "net_param" : "train_net_param");
}

std::string_view way_to_migrate(const Block& layer) {
  const auto type = layer.text("type");
  if (type == "HDF5Output") return "; `windlass predict --features` writes blobs to HDF5";
  if (type == "Python" && !layer.has("bottom")) {
    return "; write what it yields to HDF5, one dataset for each top, and put an HDF5Data layer in its place";
  }
  return "; build it from other layers, or write the net in PyTorch and export it as ONNX";
}

bool is_input(const Block& layer) { return layer.text("type") == "Input" || reads_data(layer.text("type")); }

}  // namespace

Phase phase_of(const Block& block, Phase otherwise) {
  if (!block.has("phase")) return otherwise;
  return block.text("phase") == "TRAIN" ? Phase::train : Phase::test;
}

void check_supported(const Block& net) {
  if (net.has("layers")) {
    if (net.has("layer")) net.refuse_at("layers", "a net has `layer` or the older `layers`, not both");
    net.refuse_at("layers",
                  "the V0 syntax, a `layer` inside `layers`, is not read; Caffe's upgrade_net_proto_text converts it");
  }
  if (net.count("layer") > kMaxLayers) net.refuse_at("layer", "the net is past the limit of {} layers", kMaxLayers);
  std::set<std::string> lacking;
  std::vector<std::string> complaints;
  for (const Block& layer : net.all<Block>("layer")) {
    if (!layer.has("type")) layer.refuse_at("type", "the layer has no type");
    const auto type = layer.text("type");
    if (is_input(layer) || find_layer_type(type) != nullptr) continue;
    if (lacking.insert(type).second) {
      complaints.push_back(fmt::format("{}: the layer type \"{}\" is not supported{}", layer.place("type"), type,
                                       way_to_migrate(layer)));
    }
  }
  if (!complaints.empty()) refuse("{}", fmt::join(complaints, "\n"));
}

NetDefinition read_net(const NetSpec& spec, Phase phase) {
  const Block net = open_net(spec);
  check_supported(net);
  net.refuse_unknown_fields();

  const Block own_state = net.child("state");
  State state{phase, spec.level.value_or(own_state.integer("level")), {spec.stages.begin(), spec.stages.end()}};
  for (const auto& stage : own_state.all<std::string>("stage")) state.stages.insert(stage);

  auto layers = net.all<Block>("layer");
  std::erase_if(layers, [&](const Block& layer) { return !state.keeps(layer); });
  const bool has_inputs = net.has("input") || std::ranges::any_of(layers, is_input);
  NetDefinition definition{net, phase};
  std::vector<Block> inputs;
  for (const Block& layer : layers) {
    const bool stands_in = !has_inputs && layer.text("type") == "DummyData";
    (is_input(layer) || stands_in ? inputs : definition.layers).push_back(layer);
  }
  definition.sources = read_sources(net, inputs, phase);
  return definition;
}

}  // namespace windlass::caffe
