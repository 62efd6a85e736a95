#include "formats/onnx/onnx_model.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/fail.hpp"
#include "formats/onnx/batch_size.hpp"
#include "formats/onnx/losses.hpp"
#include "formats/onnx/lowering.hpp"
#include "formats/onnx/rebatch.hpp"
#include "storage/storage.hpp"

namespace windlass::onnx {
namespace {

constexpr std::int64_t kDefaultBatch = 32;

/// The shape of a field's samples as an input takes them: it may differ by axes of extent 1.
Shape fit_to(const Port& input, const Field& field) {
  if (!input.shape) return field.shape;
  Shape wanted(input.shape->begin() + 1, input.shape->end());
  const auto fits = [](std::int64_t declared, std::int64_t found) {
    return declared == found || declared == kFreeExtent;
  };
  if (std::ranges::equal(wanted, field.shape, fits)) return field.shape;
  Shape declared = wanted;
  Shape found = field.shape;
  std::erase(declared, 1);
  std::erase(found, 1);
  // A free axis stays free to be a lone channel.
  if (declared.size() == found.size() + 1 && wanted.front() == kFreeExtent) found.insert(found.begin(), 1);
  if (!std::ranges::equal(declared, found, fits)) {
    refuse(
        "the input '{}' takes samples of shape {} after its batch axis, but '{}' has samples of {}. To free an axis, "
        "export with dynamic_shapes",
        input.name, to_string(wanted), field.name, to_string(field.shape));
  }
  auto next = found.begin();
  for (std::int64_t& extent : wanted) {
    if (extent != 1) extent = *next++;
  }
  return wanted;
}

/// Has the host check the fields that pick rows of a table.
void note_indices(Net& net) {
  std::map<TensorId, std::size_t> fields;
  for (std::size_t i = 0; i < net.fields.size(); ++i) fields[net.fields[i]] = i;
  for (const Node& node : net.graph.nodes) {
    if (node.is<op::Reshape, op::Preprocess>() && fields.contains(node.input(0)))
      fields[node.output(0)] = fields[node.input(0)];
    if (const auto* gather = std::get_if<op::Gather>(&node.op); gather != nullptr && fields.contains(node.input(1))) {
      net.indices.push_back({fields[node.input(1)], net.graph[node.input(0)].shape[gather->axis]});
    }
  }
}

class OnnxModel final : public Model {
 public:
  /// With `features`, it only predicts.
  OnnxModel(std::string path, Objective objective, std::uint64_t seed,
            const std::vector<std::string>* features = nullptr)
      : path_(std::move(path)),
        shared_file_(std::make_shared<const File>(read_file(path_))),
        file_(*shared_file_),
        objective_(std::move(objective)),
        key_{seed} {
    naming_the_file([&] {
      require_support(file_);
      choose_outputs();
      if (features != nullptr) choose_features(*features);
      choose_inputs();
    });
  }

  ImageInput image_input() const {
    const Port& input = inputs_.front();
    ImageInput images{.as_caffe = file_.producer == kOwnProducer};
    if (!images.as_caffe && input.kind == Kind::real) images.scale = 1.0F / 255;
    if (!input.shape || input.shape->size() != 4) return images;
    images.declared.assign(input.shape->begin() + 1, input.shape->end());
    if (std::ranges::count(images.declared, kFreeExtent) > 0) images.declared.resize(1);
    return images;
  }

  std::string name() const override { return file_.name; }

  std::vector<NetSource> sources(Phase phase) const override {
    if (phase == Phase::train && !objective_.only_inspects) naming_the_file([&] { require_trainable(); });
    NetSource source{.place = path_, .fields = names_of(inputs_), .batch = kDefaultBatch};
    for (const Loss& loss : losses_) {
      if (loss.has_target()) source.fields.push_back(loss.output);
    }
    // Caffe's names serve for the first input, and for a lone target.
    const auto fall_back = [&](const std::string& field, const char* usual) {
      if (std::ranges::count(source.fields, usual) == 0) source.fallbacks[field] = usual;
    };
    fall_back(source.fields.front(), "data");
    const std::size_t targets = source.fields.size() - inputs_.size();
    if (targets == 1 || (targets == 0 && inputs_.size() == 2 && computes_its_loss_))
      fall_back(source.fields.back(), "label");

    for (const Port& input : inputs_) {
      if (!input.shape || std::ranges::count(std::span(*input.shape).subspan(1), kFreeExtent) > 0) break;
      source.declared.push_back({input.name, {input.shape->begin() + 1, input.shape->end()}});
    }
    if (source.declared.size() != source.fields.size()) source.declared.clear();
    return {source};
  }

  void bind(Phase phase, std::span<const Field> fields) override {
    expect(fields.size() == sources(phase).front().fields.size(), "a phase is bound to the fields of its source");
    fields_[phase].assign(fields.begin(), fields.end());
    build(phase, 2);
    // Sizes that no other axis is likely to have.
    if (baked_batch_ == kFreeExtent)
      naming_the_file([&] { require_no_use_of_batch_size(draft(phase, 11), draft(phase, 13)); });
  }

  const ParameterTable& parameters() const override { return roles_.parameters; }

  Net build(Phase phase, std::int64_t batch) const override {
    Net net(fields_.at(phase), batch);
    naming_the_file([&] { fill(net, phase, batch); });
    return net;
  }

  std::vector<LayerSummary> describe(Phase phase, std::int64_t batch) const override {
    const Graph graph = build(phase, batch).graph;
    std::map<std::string, const NodeSpec*> specs;
    for (const NodeSpec& node : file_.nodes) specs[node.name] = &node;
    std::vector<LayerSummary> layers;
    std::set<TensorId> counted;
    for (const Node& node : graph.nodes) {
      if (node.outputs.empty()) continue;
      const auto spec = specs.find(node.name);
      if (layers.empty() || layers.back().name != node.name) {
        layers.push_back({node.name, spec == specs.end() ? op_name(node.op) : spec->second->type});
      }
      LayerSummary& layer = layers.back();
      layer.outputs = {{spec == specs.end() ? node.name : spec->second->outputs.front(), graph[node.output(0)].shape}};
      layer.flops += flops(graph, node);
      for (const TensorId id : node.tensors()) {
        const bool is_stored = graph[id].storage == Storage::weights || graph[id].storage == Storage::buffers;
        if (is_stored && counted.insert(id).second) layer.parameters += graph[id].count();
      }
    }
    return layers;
  }

  std::vector<std::pair<std::string, std::string>> layer_texts() const override {
    return {{"the loss", fmt::to_string(fmt::join(objective_.losses, " + "))},
            {"the graph", fmt::format("checksum {:016x}", RandomKey{}.fork(*file_.skeleton).bits)}};
  }

  std::unique_ptr<Model> with_test_net(const NetSpec& net) const override {
    if (net.path != path_) refuse("{}: an ONNX model is its own test net, so {} cannot be", path_, net.path);
    auto copy = std::make_unique<OnnxModel>(*this);
    copy->fields_.erase(Phase::test);
    return copy;
  }

  void load_own_weights(const Arenas& arenas) const override { load_from(file_, path_, arenas); }

  LoadedWeights load_weights(const std::string& path, const Arenas& arenas) const override {
    LoadedWeights result = load_from(read_file(path), path, arenas);
    if (result.loaded.empty()) refuse("{}: has none of the weights of {}", path, path_);
    return result;
  }

  std::string file_name() const override { return "model.onnx"; }

  std::string serialize(const Arenas& arenas) const override {
    std::map<std::string, std::span<const float>> weights;
    for (const Parameter& parameter : parameters().all()) weights[parameter.name] = arenas.values_of(parameter);
    return with_weights(file_, weights);
  }

 private:
  template <typename Work>
  void naming_the_file(const Work& work) const {
    try {
      work();
    } catch (const InputError& error) {
      refuse("{}: {}", path_, error.what());
    }
  }

  void require_trainable() const {
    if (file_.producer == "pytorch" && !file_.notes.contains(kTrainedNote) && !objective_.as_exported) {
      refuse(
          "an ordinary PyTorch export is another net to train: BatchNorm is folded away, Dropout is gone, and frozen "
          "weights look trainable. Export it with\n  windlass_torch.export(model, example, \"model.onnx\")\n"
          "from apps/windlass_torch.py, or give --as-exported to train the file as it is");
    }
    if (losses_.empty())
      refuse("give --loss: cross-entropy, bce, mse, l1, or output:NAME for one that the graph computes");
  }

  /// Those of the losses, then those of the metrics; with neither, all.
  void choose_outputs() {
    for (const std::string& text : objective_.losses) {
      outputs_.push_back(losses_.emplace_back(parse_loss(text, file_)).output);
      computes_its_loss_ = computes_its_loss_ || !losses_.back().has_target();
      if (std::ranges::count(outputs_, outputs_.back()) > 1) refuse("--loss {}: that output has a loss already", text);
    }
    roles_ = find_roles(file_, losses_.empty() ? names_of(file_.outputs) : outputs_);
    for (const std::string& name : objective_.metrics) {
      require_output(name, file_, "--metric " + name);
      const auto is_its_loss = [&](const Loss& loss) { return !loss.has_target() && loss.output == name; };
      if (std::ranges::none_of(losses_, is_its_loss)) outputs_.push_back(name);
    }
    if (outputs_.empty()) outputs_ = names_of(file_.outputs);
  }

  void choose_features(const std::vector<std::string>& features) {
    losses_.clear();
    objective_ = {};
    const auto all = names_of(file_.outputs);
    const auto computed = needed_for(file_, all);
    outputs_.clear();
    for (const std::string& name : features) {
      if (name == "label") continue;  // the data's own is always written
      if (!computed.contains(name)) require_output(name, file_, "--features " + name);
      outputs_.push_back(name);
    }
    if (outputs_.empty()) outputs_ = all;
  }

  void choose_inputs() {
    const auto needed = needed_for(file_, outputs_);
    std::ranges::copy_if(file_.inputs, std::back_inserter(inputs_),
                         [&](const Port& port) { return needed.contains(port.name); });
    if (inputs_.empty()) refuse("the outputs {} depend on no input", fmt::join(outputs_, ", "));
    const auto batch_of = [](const Port& input) {
      if (input.shape && input.shape->empty()) refuse("the input '{}' has no batch axis", input.name);
      return input.shape ? input.shape->front() : kFreeExtent;
    };
    baked_batch_ = batch_of(inputs_.front());
    for (const Port& input : inputs_) {
      if (batch_of(input) == baked_batch_) continue;
      refuse(
          "the inputs '{}' and '{}' differ in their first axis, so the batch axis is ambiguous. Export with "
          "dynamic_shapes that free it in each, as windlass_torch.export does",
          inputs_.front().name, input.name);
    }
  }

  Draft draft(Phase phase, std::int64_t batch) const {
    // A batch of 1 is hard to follow, so a free one is never drafted at that size.
    Draft draft{.batch = baked_batch_ == kFreeExtent ? std::max<std::int64_t>(batch, 2) : baked_batch_,
                .baked = baked_batch_ != kFreeExtent};
    Builder builder(draft.graph);
    std::map<std::string, Value> values;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      Shape shape = fit_to(inputs_[i], fields_.at(phase)[i]);
      shape.insert(shape.begin(), draft.batch);
      values[inputs_[i].name] = builder.value_of(draft.graph.feed(inputs_[i].name, shape), inputs_[i].kind);
    }
    for (const Value& output : lower(builder, {file_, roles_, phase == Phase::train, key_}, values, outputs_)) {
      draft.outputs.push_back(builder.tensor_of(output));
    }
    return draft;
  }

  void fill(Net& net, Phase phase, std::int64_t batch) const {
    const Draft drafted = draft(phase, batch);
    std::vector<TensorId> fields = net.fields;
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const Tensor field = net.graph[fields[i]];
      if (field.type != ElementType::f32)
        fields[i] = net.graph.apply(op::Preprocess{}, {fields[i], net.positions}, field.name);
      Shape shape = i < inputs_.size() ? drafted.graph[drafted.graph.feeds[i]].shape : field.shape;
      shape[0] = batch;
      if (shape != field.shape) fields[i] = net.graph.apply(op::Reshape{shape}, {fields[i]}, field.name);
    }
    const auto outputs = rebatch(drafted, std::span(fields).first(inputs_.size()), net);
    note_indices(net);
    add_metrics(net, outputs, fields);
  }

  void add_metrics(Net& net, const std::vector<TensorId>& outputs, const std::vector<TensorId>& fields) const {
    std::size_t target = inputs_.size();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = outputs_[i];
      if (outputs[i] == kAbsent) refuse("the output '{}' is the same for every sample", name);
      const bool is_loss = i < losses_.size();
      if (is_loss && losses_[i].has_target()) {
        add_comparison(net, losses_[i].kind, losses_.size() > 1 ? "/" + name : "", outputs[i], fields[target], target);
        ++target;
      } else if (is_loss || !objective_.metrics.empty()) {
        add_mean(net, {name, is_loss ? Metric::Kind::loss : Metric::Kind::other, kAbsent, is_loss ? 1.0F : 0},
                 outputs[i]);
      }
      if (std::ranges::count(net.blobs, name, &NamedTensor::name) == 0) net.blobs.push_back({name, outputs[i], true});
    }
  }

  LoadedWeights load_from(const File& file, const std::string& path, const Arenas& arenas) const {
    LoadedWeights result;
    for (const Parameter& parameter : parameters().all()) {
      const auto found = file.initializers.find(parameter.name);
      (found == file.initializers.end() ? result.not_in_file : result.loaded).push_back(parameter.name);
      if (found == file.initializers.end()) continue;
      if (found->second.shape != parameter.shape || !found->second.is_float32()) {
        refuse("{}: '{}' has the shape {}, and the net needs float32 of {}", path, parameter.name,
               to_string(found->second.shape), to_string(parameter.shape));
      }
      std::ranges::copy(found->second.floats, arenas.values_of(parameter).begin());
    }
    for (const auto& [name, array] : file.initializers) {
      if (!file_.initializers.contains(name)) result.not_in_net.push_back(name);
    }
    return result;
  }

  std::string path_;
  std::shared_ptr<const File> shared_file_;  // with the copies that validate
  const File& file_;
  Objective objective_;
  RandomKey key_;
  std::vector<Loss> losses_;
  bool computes_its_loss_ = false;
  std::vector<std::string> outputs_;
  std::vector<Port> inputs_;  // those that the outputs need
  std::int64_t baked_batch_ = kFreeExtent;
  Roles roles_;
  std::map<Phase, std::vector<Field>> fields_;  // the inputs, then the targets
};

}  // namespace

bool is_onnx(const std::string& path) {
  std::string name = storage::public_name(path);
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return name.ends_with(".onnx");
}

std::unique_ptr<Model> load_model(const std::string& path, const Objective& objective, std::uint64_t seed) {
  return std::make_unique<OnnxModel>(path, objective, seed);
}

std::unique_ptr<Model> load_for_prediction(const std::string& path, const Objective& trained,
                                           const std::vector<std::string>& features) {
  return std::make_unique<OnnxModel>(path, trained, 0, &features);
}

std::optional<ImageInput> image_input(const Model& model) {
  const auto* own = dynamic_cast<const OnnxModel*>(&model);
  return own == nullptr ? std::nullopt : std::optional(own->image_input());
}

}  // namespace windlass::onnx
