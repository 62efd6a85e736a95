#include "formats/caffe/net_definition.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "formats/caffe/layer.hpp"

namespace windlass::caffe {
namespace {

constexpr int kMaxLayers = 10'000;
constexpr std::size_t kMaxAxes = 32;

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

bool reads_data(const std::string& type) { return type == "Data" || type == "HDF5Data"; }

Block open_net(const NetSpec& spec, Phase phase) {
  if (!spec.inside_solver) return Block::read(spec.path, Block::FileKind::net);
  const Block solver = Block::read(spec.path, Block::FileKind::solver);
  if (phase == Phase::test && solver.has("test_net_param")) return solver.child("test_net_param");
  return solver.child(solver.has("net_param") ? "net_param" : "train_net_param");
}

Source data_layer(const Block& layer) {
  const bool hdf5 = layer.text("type") == "HDF5Data";
  const Block options = layer.child(hdf5 ? "hdf5_data_param" : "data_param");
  auto fields = layer.all<std::string>("top");
  if (!hdf5) {
    if (fields.size() > 2) layer.refuse_at("top", "a Data layer has two tops at most: the data and the label");
    const auto tops = fields.size();
    fields = {"data", "label"};
    fields.resize(tops);
  }
  return {{.place = layer.place(),
           .path = locate(options.text("source"), layer.file()),
           .fields = fields,
           .batch = options.at_least(1, "batch_size")},
          layer};
}

void check_source_layer(const Block& layer) {
  const auto type = layer.text("type");
  if (!layer.has("top")) layer.refuse_at("top", "a {} layer needs a top", type);
  for (const char* field : {"bottom", "param", "loss_weight", "propagate_down"}) {
    if (layer.has(field)) layer.refuse_at(field, "a {} layer takes no {}", type, field);
  }
  if (type != "Data" && layer.has("transform_param")) {
    layer.refuse_at("transform_param", "only a Data layer takes a transform_param; it reads HDF5 too");
  }
}

/// Adds inputs of these shapes, each starting with the batch, to `inputs`.
void declare(NetSource& inputs, const Block& block, const char* names_field, std::vector<Shape> shapes) {
  const auto names = block.all<std::string>(names_field);
  if (shapes.size() == 1) shapes.resize(names.size(), Shape(shapes.front()));
  if (shapes.size() != names.size()) {
    block.refuse_at(names_field, "{} inputs have {} shapes", names.size(), shapes.size());
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Shape& shape = shapes[i];
    if (shape.empty() || shape.size() > kMaxAxes || std::ranges::min(shape) < 1) {
      block.refuse_at(names_field, "the shape of {} needs 1 to {} positive extents", names[i], kMaxAxes);
    }
    if (inputs.fields.empty()) inputs = {.place = block.place(names_field), .batch = shape[0]};
    if (shape[0] != inputs.batch) {
      block.refuse_at(names_field, "{} has a batch of {}, but {} has {}", names[i], shape[0], inputs.fields[0],
                      inputs.batch);
    }
    inputs.fields.push_back(names[i]);
    inputs.declared.push_back({names[i], Shape(shape.begin() + 1, shape.end())});
  }
}

std::vector<Shape> shapes_in(const Block& block, const char* field) {
  std::vector<Shape> shapes;
  for (const Block& shape : block.all<Block>(field)) shapes.push_back(shape.all<std::int64_t>("dim"));
  return shapes;
}

std::vector<Shape> legacy_input_shapes(const Block& net) {
  if (!net.has("input_dim")) return shapes_in(net, "input_shape");
  const Shape extents = net.all<std::int64_t>("input_dim");
  if (net.has("input_shape") || std::ssize(extents) != std::int64_t{4} * net.count("input")) {
    net.refuse_at("input_dim", "each input has either four input_dim or one input_shape");
  }
  std::vector<Shape> shapes;
  for (auto first = extents.begin(); first != extents.end(); first += 4) shapes.emplace_back(first, first + 4);
  return shapes;
}

}  // namespace

Phase phase_of(const Block& block, Phase otherwise) {
  if (!block.has("phase")) return otherwise;
  return block.text("phase") == "TRAIN" ? Phase::train : Phase::test;
}

void check_supported(const Block& net) {
  if (net.has("layers")) {
    net.refuse_at("layers", "the V1 syntax, `layers`, is not supported; Caffe's upgrade_net_proto_text converts it");
  }
  if (net.count("layer") > kMaxLayers) net.refuse_at("layer", "the net is past the limit of {} layers", kMaxLayers);
  std::set<std::string> lacking;
  std::vector<std::string> complaints;
  for (const Block& layer : net.all<Block>("layer")) {
    if (!layer.has("type")) layer.refuse_at("type", "the layer has no type");
    const auto type = layer.text("type");
    if (reads_data(type) || type == "Input" || find_layer_type(type) != nullptr) continue;
    if (lacking.insert(type).second) {
      complaints.push_back(fmt::format("{}: the layer type \"{}\" is not supported", layer.place("type"), type));
    }
  }
  if (!complaints.empty()) refuse("{}", fmt::join(complaints, "\n"));
}

NetDefinition read_net(const NetSpec& spec, Phase phase) {
  const Block net = open_net(spec, phase);
  check_supported(net);
  net.refuse_unknown_fields();

  const Block own_state = net.child("state");
  State state{phase, spec.level.value_or(own_state.integer("level")), {spec.stages.begin(), spec.stages.end()}};
  for (const auto& stage : own_state.all<std::string>("stage")) state.stages.insert(stage);

  NetDefinition definition{net, phase};
  NetSource inputs;
  declare(inputs, net, "input", legacy_input_shapes(net));
  for (const Block& layer : net.all<Block>("layer")) {
    if (!state.keeps(layer)) continue;
    const auto type = layer.text("type");
    if (find_layer_type(type) != nullptr) {
      definition.layers.push_back(layer);
      continue;
    }
    check_source_layer(layer);
    if (reads_data(type)) {
      definition.sources.push_back(data_layer(layer));
    } else {
      declare(inputs, layer, "top", shapes_in(layer.child("input_param"), "shape"));
    }
  }
  if (!inputs.fields.empty()) definition.sources.push_back({inputs, net});
  for (const Source& source : definition.sources) {
    const NetSource& first = definition.sources.front().data;
    if (source.data.batch != first.batch) {
      refuse("{}: the batch is {}, but it is {} at {}", source.data.place, source.data.batch, first.batch, first.place);
    }
  }
  return definition;
}

}  // namespace windlass::caffe
