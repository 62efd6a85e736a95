#include "formats/caffe/lowering.hpp"

#include <map>
#include <set>
#include <utility>

#include "formats/caffe/layer.hpp"

namespace windlass::caffe {
namespace {

/// Protobuf cannot write a file of 2 GiB, and that must not come to light only after training.
constexpr std::int64_t kMaxSavedValues = 530'000'000;

/// Runs `work`, and puts `place` in front of any complaint that has none.
template <typename Work>
auto at_place(const std::string& place, Work work) {
  try {
    return work();
  } catch (const PlacedError&) {
    throw;
  } catch (const InputError& error) {
    throw PlacedError(place + ": " + error.what());
  }
}

void check_count(const Block& layer, const char* field, LayerType::Count allowed) {
  const int count = layer.count(field);
  if (count >= allowed.least && count <= allowed.most) return;
  const bool few = count < allowed.least;
  layer.refuse_at(field, "a {} layer takes at {} {} {}(s), not {}", layer.text("type"), few ? "least" : "most",
                  few ? allowed.least : allowed.most, field, count);
}

void check_one_for_each(const Block& layer, const char* field, int wanted, const char* each) {
  if (layer.has(field) && layer.count(field) != wanted) {
    layer.refuse_at(field, "give {} once for each {}, or not at all", field, each);
  }
}

/// Lowers a phase's layers in order, and wires them by the names of their tops and bottoms.
class Assembler {
 public:
  explicit Assembler(Assembly assembly) : assembly_(std::move(assembly)) {}

  void add_source(const Source& source, const Block& net) {
    Layer layer{assembly_, net, source.name, source.phase, next_key(source.name)};
    LayerSummary summary{source.name, source.type};
    for (std::size_t i = 0; i < source.tops.size(); ++i) {
      const Source::Top& top = source.tops[i];
      TensorId x = assembly_.net.fields.at(next_field_++);
      Shape shape = layer.shape(x);
      if (!source.data.declared.empty()) {
        shape = declared_shape(source.data.declared[i], shape);
      } else if (top.is_image && shape.size() == 3) {
        shape.insert(shape.begin() + 1, 1);  // grey images, stored with no channel axis
      }
      x = preprocess(layer, layer.reshape(x, shape), top.transform);
      if (top.time_major) x = layer.swap_leading_axes(x);
      samples_[top.name] = top.time_major ? Samples::by_step : Samples::leading;
      publish(top.name, x, false);
      summary.outputs.push_back({top.name, layer.shape(x)});
    }
    summaries_.push_back(std::move(summary));
  }

  void add_layer(const Block& block) {
    const LayerType& type = *find_layer_type(block.text("type"));
    check_count(block, "bottom", type.bottoms);
    check_count(block, "top", type.tops);
    const auto first_node = assembly_.net.graph.nodes.size();
    Layer layer{assembly_, block, block.text("name"), phase_of(block, assembly_.phase)};
    layer.key = next_key(layer.name);
    connect_bottoms(layer);
    const Tops tops = type.lower(layer);

    LayerSummary summary{layer.name, std::string(type.name)};
    summary.parameters = register_blobs(layer);
    summary.outputs = connect_tops(layer, tops);
    const Graph& graph = layer.graph();
    for (const Node& node : std::span(graph.nodes).subspan(first_node)) summary.flops += flops(graph, node);
    summaries_.push_back(std::move(summary));
  }

  /// Every blob that a user can ask for has its samples first.
  Lowered finish(const Block& net) && {
    for (const auto& name : top_names_) {
      const TensorId top = tops_.at(name);
      if (top == kAbsent) continue;
      const TensorId blob = is_time_major(name) ? Layer{assembly_, net, name}.swap_leading_axes(top) : top;
      assembly_.net.blobs.push_back({name, blob, !read_tops_.contains(name)});
    }
    return {std::move(assembly_.net), std::move(summaries_)};
  }

 private:
  /// Names need not be unique, so the layer's place in the phase counts too.
  RandomKey next_key(const std::string& name) const { return assembly_.key.fork(name).fork(summaries_.size()); }

  /// Data fits a declared input if its samples have that shape but for extents of 1, or if either is flat.
  static Shape declared_shape(const Field& declared, const Shape& batch) {
    const auto squeezed = [](Shape shape) {
      std::erase(shape, 1);
      return shape;
    };
    const Shape sample(batch.begin() + 1, batch.end());
    const Shape have = squeezed(sample);
    const Shape want = squeezed(declared.shape);
    if (have != want && (element_count(have) != element_count(want) || (have.size() > 1 && want.size() > 1))) {
      refuse("the net declares samples of {} for {}, but the data's are {}", to_string(declared.shape), declared.name,
             to_string(sample));
    }
    Shape shape = declared.shape;
    shape.insert(shape.begin(), batch[0]);
    return shape;
  }

  bool is_time_major(const std::string& top) const {
    if (samples_.at(top) != Samples::by_step || tops_.at(top) == kAbsent) return false;
    const Shape& shape = assembly_.net.graph[tops_.at(top)].shape;
    return shape.size() >= 2 && shape[1] == assembly_.batch();
  }

  void publish(const std::string& top, TensorId tensor, bool in_place) {
    if (tops_.insert_or_assign(top, tensor).second) {
      top_names_.push_back(top);
    } else if (!in_place) {
      refuse("another layer has the top {} already", top);
    }
    read_tops_.erase(top);
  }

  void connect_bottoms(Layer& layer) {
    const Block& block = layer.block;
    check_one_for_each(block, "propagate_down", block.count("bottom"), "bottom");
    const auto propagates = block.all<bool>("propagate_down");
    for (const auto& bottom : block.all<std::string>("bottom")) {
      const auto found = tops_.find(bottom);
      if (found == tops_.end()) {
        block.refuse_at("bottom", "no earlier layer of the {} phase has the top {}",
                        assembly_.phase == Phase::train ? "TRAIN" : "TEST", bottom);
      }
      if (found->second == kAbsent && block.text("type") != "Silence") {
        block.refuse_at("bottom", "{} is a mean over all workers' samples, so no layer can read it", bottom);
      }
      read_tops_.insert(bottom);
      const Samples samples = samples_.at(bottom);
      layer.bottom_samples.push_back(samples == Samples::by_step && !is_time_major(bottom) ? Samples::flat_steps
                                                                                           : samples);
      if (layer.samples == Samples::absent) layer.samples = layer.bottom_samples.back();
      const bool stops = found->second != kAbsent && !propagates.empty() && !propagates[layer.bottoms.size()];
      layer.bottoms.push_back(stops ? layer.stop_gradient(found->second) : found->second);
    }
  }

  std::vector<LayerSummary::Output> connect_tops(const Layer& layer, const Tops& tops) {
    const Block& block = layer.block;
    const auto bottoms = block.all<std::string>("bottom");
    auto names = block.all<std::string>("top");
    if (names.empty() && layer.metric) names.push_back(layer.name);  // a loss need not name its top
    check_one_for_each(block, "loss_weight", static_cast<int>(names.size()), "top");
    std::vector<LayerSummary::Output> outputs;
    for (std::size_t i = 0; i < names.size(); ++i) {
      std::optional<float> weight;
      if (block.has("loss_weight")) weight = block.get<float>("loss_weight", static_cast<int>(i));
      const bool is_metric = i == 0 && layer.metric.has_value();
      if (is_metric) {
        if (layer.samples == Samples::absent && block.text("type") != "Reduction") {
          refuse("no sample reaches this layer; for a penalty on parameters, give a top a loss_weight");
        }
        add_metric(*layer.metric, names[i], layer.once_per_own_batch(tops[i]), weight);
      } else if (weight.value_or(0) != 0) {
        // Caffe adds up the top's elements over one of the file's batches, and divides by nothing.
        add_metric({.count_per_sample = 1.0 / static_cast<double>(assembly_.own_batch)}, names[i],
                   layer.once_per_own_batch(sum_all(layer.graph(), tops[i], layer.name)), weight);
      }
      if (block.has("top"))
        publish(names[i], is_metric ? kAbsent : tops[i], i < bottoms.size() && bottoms[i] == names[i]);
      if (block.has("top")) samples_[names[i]] = layer.samples;
      outputs.push_back({names[i], layer.shape(tops[i])});
    }
    return outputs;
  }

  void add_metric(Metric metric, const std::string& name, TensorId sum, std::optional<float> weight) {
    const bool is_loss = metric.kind == Metric::Kind::loss;
    metric.sum = sum;
    metric.loss_weight = weight.value_or(is_loss ? 1 : 0);
    if (!is_loss && metric.loss_weight != 0) refuse("a score has no gradient, so it takes no loss_weight");
    const int uses = ++metric_names_[name];
    metric.name = uses == 1 ? name : fmt::format("{}#{}", name, uses);
    assembly_.net.metrics.push_back(std::move(metric));
  }

  /// Returns how many values no earlier layer of the phase has.
  std::int64_t register_blobs(const Layer& layer) {
    const Block& block = layer.block;
    BlobRegistry& registry = assembly_.registry;
    if (std::cmp_greater(block.count("param"), layer.blobs.size())) {
      block.refuse_at("param", "the layer has {} param entries for {} blobs", block.count("param"), layer.blobs.size());
    }
    if (layer.blobs.empty()) return 0;
    if (!weighted_layers_.insert(layer.name).second) {
      refuse("another layer with parameters has this name, and weights are saved by name");
    }
    if (const LayerBlobs* known = registry.find(layer.name)) {
      if (known->blobs.size() != layer.blobs.size()) refuse("the layer has fewer blobs than it has in the other phase");
    } else {
      registry.add({layer.name, block.text("type"), block.all<std::string>("bottom"), block.all<std::string>("top"),
                    layer.blobs});
      if (registry.saved_values > kMaxSavedValues) {
        refuse("the net has more than {} parameters, the most that a .caffemodel holds", kMaxSavedValues);
      }
    }
    std::int64_t count = 0;
    for (const auto& blob : layer.blobs) {
      if (used_parameters_.insert(blob.parameter).second) count += element_count(blob.shape);
    }
    return count;
  }

  Assembly assembly_;
  std::size_t next_field_ = 0;
  std::map<std::string, TensorId> tops_;  // kAbsent for a metric
  std::vector<std::string> top_names_;
  std::set<std::string> read_tops_;
  std::map<std::string, Samples> samples_;
  std::map<std::string, int> metric_names_;
  std::set<std::string> weighted_layers_;
  std::set<std::string> used_parameters_;
  std::vector<LayerSummary> summaries_;
};

}  // namespace

Lowered lower(const NetDefinition& definition, std::span<const Field> fields, std::int64_t batch, RandomKey key,
              BlobRegistry& registry) {
  SharedParams shared;
  for (const Block& layer : definition.layers) {
    for (const Block& param : layer.all<Block>("param")) {
      if (!param.text("name").empty()) shared.emplace(param.text("name"), param);
    }
  }
  const NetSource& first = definition.sources.front().data;
  Net net = at_place(first.place, [&] { return Net(fields, batch); });
  Assembler assembler({std::move(net), definition.phase, first.batch, key, registry, std::move(shared)});
  for (const Source& source : definition.sources)
    at_place(source.data.place, [&] { assembler.add_source(source, definition.net); });
  for (const Block& layer : definition.layers) at_place(layer.place(), [&] { assembler.add_layer(layer); });
  return std::move(assembler).finish(definition.net);
}

}  // namespace windlass::caffe
