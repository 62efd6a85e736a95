#include "train/net_predictor.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/fail.hpp"
#include "data/loader.hpp"
#include "train/net_runner.hpp"
#include "train/scores.hpp"

namespace windlass {
namespace {

struct Feature {
  TensorId tensor = kAbsent;
  std::optional<std::size_t> metric;
};

Feature find_feature(const Net& net, const std::string& name) {
  if (const auto blob = std::ranges::find(net.blobs, name, &NamedTensor::name); blob != net.blobs.end()) {
    return {blob->tensor};
  }
  if (const auto metric = std::ranges::find(net.metrics, name, &Metric::name); metric != net.metrics.end()) {
    return {metric->sum, metric - net.metrics.begin()};
  }
  std::vector<std::string> names;
  std::ranges::transform(net.blobs, std::back_inserter(names), &NamedTensor::name);
  std::ranges::transform(net.metrics, std::back_inserter(names), &Metric::name);
  refuse("--features: the net has no blob {:?}; it has {}", name, fmt::join(names, ", "));
}

bool depends_on(const Graph& graph, TensorId result, TensorId input) {
  std::vector<bool> needed(graph.tensors.size());
  needed[result] = true;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](TensorId id) { return id != kAbsent && needed[id]; })) continue;
    for (const TensorId id : node.inputs) {
      if (id != kAbsent) needed[id] = true;
    }
  }
  return needed[input];
}

class NetPredictor final : public Predictor {
 public:
  NetPredictor(const Model& model, PredictionData data, const Arenas& arenas, Backend& backend,
               std::vector<std::string> features, std::int64_t batch, WorkerPlace worker)
      : model_(model),
        data_(std::move(data)),
        arenas_(arenas),
        backend_(backend),
        checker_(model, Phase::test, data_, backend) {
    const Net net = model.build(Phase::test, batch);
    const auto& fields = data_.samples->fields();
    if (const auto label = std::ranges::find(fields, "label", &Field::name); label != fields.end()) {
      label_ = label - fields.begin();
      columns_.push_back({label->name, element_count(label->shape) == 1 ? Shape{} : label->shape});
    }
    if (features.empty()) features = usual_outputs(net);
    for (const std::string& name : features) {
      if (std::ranges::count(columns_, name, &Field::name) == 0) add_feature(net, name);
    }
    // A loss or an accuracy is a sum over the batch, so it is one sample's only in a batch of one.
    if (counts_labels_) batch = 1;
    const Schedule schedule = Schedule::evaluation(*data_.samples, std::min(batch, samples()), worker);
    rounds_ = schedule.steps();
    loader_.emplace(*data_.samples, schedule);
    if (fields.size() < data_.net_fields) zeros_ = Pages(net.graph[net.fields.back()].bytes());
  }

  const std::vector<Field>& columns() const override { return columns_; }
  std::int64_t samples() const override { return data_.samples->size(); }
  std::int64_t rounds() const override { return rounds_; }

  void next(PredictedRows& rows) override {
    const Batch& batch = loader_->next();
    rows.count = batch.size();
    rows.ids.clear();
    if (rows.count == 0) return;
    for (const std::int64_t sample : batch.samples()) rows.ids.push_back(data_.samples->id(sample));
    auto column = rows.columns.begin();
    if (label_) (column++)->assign(batch.floats(*label_).begin(), batch.floats(*label_).end());
    if (names_.empty()) return;

    std::vector<double> counts(checker_.metrics().size());
    if (counts_labels_) {
      checker_.check_and_count(batch, {0, rows.count}, counts);
    } else {
      checker_.check_indices(batch, {0, rows.count});
    }
    Program& program = run(batch);
    for (std::size_t i = 0; i < names_.size(); ++i, ++column) {
      const auto values = program.result(i);
      column->assign(values.begin(), values.end());
      if (metrics_[i]) column->front() = static_cast<float>(per_count(values.front(), counts[*metrics_[i]]));
    }
  }

 private:
  void add_feature(const Net& net, const std::string& name) {
    const Feature feature = find_feature(net, name);
    const bool lacks_labels = data_.samples->fields().size() < data_.net_fields;
    const auto is_label = [&](const LabelField& it) { return it.field + 1 == data_.net_fields; };
    if (lacks_labels && (feature.metric || std::ranges::any_of(net.indices, is_label) ||
                         depends_on(net.graph, feature.tensor, net.fields.back()))) {
      refuse("--features: {} needs labels, and the data has none", name);
    }
    counts_labels_ = counts_labels_ || feature.metric.has_value();
    const Shape& shape = net.graph[feature.tensor].shape;
    columns_.push_back({name, feature.metric || shape.empty() ? Shape{} : Shape(shape.begin() + 1, shape.end())});
    names_.push_back(name);
    metrics_.push_back(feature.metric);
  }

  Program& program_for(std::int64_t rows) {
    auto& program = programs_[rows];
    if (program) return *program;
    Net net = model_.build(Phase::test, rows);
    std::vector<TensorId> results;
    for (const Field& column : std::span(columns_).last(names_.size())) {
      const Tensor& tensor = net.graph[results.emplace_back(find_feature(net, column.name).tensor)];
      if (tensor.count() != rows * element_count(column.shape)) {
        refuse("--features: {} is {} for a batch of {}, so it has no row for each sample", column.name,
               to_string(tensor.shape), rows);
      }
    }
    program = backend_.compile(plan_inference(std::move(net.graph), std::move(results)));
    return *program;
  }

  Program& run(const Batch& batch) {
    std::vector<const void*> feeds;
    feeds.reserve(data_.net_fields + 1);
    for (std::size_t i = 0; i < data_.net_fields; ++i) {
      feeds.push_back(i < data_.samples->fields().size() ? batch.field(i).data() : zeros_.as().data());
    }
    feeds.push_back(batch.positions().data());
    const bool has_run = !programs_.empty();
    Program& program = program_for(batch.size());
    program.run({.feeds = feeds, .arenas = arenas_, .same_values = has_run});
    return program;
  }

  const Model& model_;
  PredictionData data_;
  Arenas arenas_;
  Backend& backend_;
  NetRunner checker_;                                // of labels and indices; it runs nothing
  std::optional<std::size_t> label_;                 // among the data's fields
  std::vector<Field> columns_;                       // the label, then the features
  std::vector<std::string> names_;                   // of the features
  std::vector<std::optional<std::size_t>> metrics_;  // for each feature, the metric that it is
  bool counts_labels_ = false;                       // since a feature is a metric
  Pages zeros_;                                      // for labels that the data lacks
  std::map<std::int64_t, std::unique_ptr<Program>> programs_;
  std::int64_t rounds_ = 0;
  std::optional<Loader> loader_;
};

}  // namespace

std::unique_ptr<Predictor> make_net_predictor(const Model& model, PredictionData data, const Arenas& arenas,
                                              Backend& backend, std::vector<std::string> features, std::int64_t batch,
                                              WorkerPlace worker) {
  return std::make_unique<NetPredictor>(model, std::move(data), arenas, backend, std::move(features), batch, worker);
}

}  // namespace windlass
