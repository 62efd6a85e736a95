#include "train/net_learner.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/not_finite.hpp"
#include "graph/global_statistics.hpp"
#include "train/fault_finder.hpp"
#include "train/initial_weights.hpp"
#include "train/run_definition.hpp"
#include "train/step_profile.hpp"

namespace windlass {
namespace {

DataOption training_data(const TrainOptions& options, const Solver& solver) {
  return {"--data",
          options.data,
          {.cache_bytes = options.cache_mib << 20, .in_stretches = options.sharding == Sharding::contiguous},
          options.images,
          choose_seed(options, solver),
          options.data};
}

std::string describe_classes(std::span<const std::string> names, const std::vector<Metric>& metrics) {
  constexpr std::size_t kMostShown = 10;
  const auto shown = names.first(std::min(names.size(), kMostShown));
  std::string text = fmt::format("classes: {} ({}{})", names.size(), fmt::join(shown, ", "),
                                 shown.size() < names.size() ? ", ..." : "");
  for (const Metric& metric : metrics) {
    if (metric.labels && metric.labels->classes != std::ssize(names))
      return text + fmt::format("\nwarning: the net tells {} classes apart; is --data the folder of the class folders?",
                                metric.labels->classes);
  }
  return text;
}

}  // namespace

NetLearner::NetLearner(const TrainOptions& options, const Solver& solver, Cluster& cluster, const DeviceChoice& device,
                       TimeSheet& time_sheet)
    : workers_(cluster.peers()),
      time_sheet_(time_sheet),
      model_(load_model(solver.model, choose_seed(options, solver))),
      training_(open_and_bind(*model_, Phase::train, training_data(options, solver), cluster.host_peers())),
      data_replaced_(!options.data.empty()),
      held_out_(options, solver, *model_, training_data(options, solver), cluster.host_peers()),
      settings_(choose_run_settings(
          options, solver, {training_.net_batch, training_.samples->size(), workers_.size(), !held_out_.empty()})),
      share_(even_part(settings_.global_batch, workers_.size(), workers_.index()).size()),
      micro_batches_(cut_into_micro_batches(share_, solver.iter_size, settings_.micro_batch)),
      runner_(*model_, Phase::train, training_, *device.backend),
      batch_norm_(choose_batch_norm(options, solver, settings_, workers_.size(), runner_.has_batch_norm())),
      wire_{.bf16 = options.bf16_wire, .global_batch = settings_.global_batch},
      backend_(*device.backend),
      buffers_(model_->parameters().buffer_count() * sizeof(float)),
      arenas_{.buffers = buffers_.as<float>()},
      images_(options.images),
      snapshots_(*model_, options, solver, settings_.optimizer),
      sums_(runner_.metrics().size()) {
  if (std::ranges::all_of(runner_.metrics(), [](const Metric& metric) { return metric.loss_weight == 0; })) {
    refuse("{}: the net has no loss in its TRAIN phase, so there is nothing to minimise", solver.model.train.path);
  }
  if (model_->parameters().weight_count() == 0) refuse("{}: the net has no weights to train", solver.model.train.path);
  if (workers_.index() == 0) classes_ = training_classes(*model_, training_data(options, solver));
  compile(options, device, cluster.layout());

  held_out_.compile(*device.backend, workers_, options.micro_batch);
  workers_.agree(settings_.fingerprint(), "the run's length, batch, seed, sync mode or amount of data");
  workers_.agree(batch_norm_.across_workers ? 1 : 0, "--sync-batchnorm");
  workers_.agree(wire_.factored.size(), "--factors");
  const ParameterTable& table = model_->parameters();
  workers_.agree(RandomKey{}.fork(table.weight_count()).fork(table.buffer_count()).fork(held_out_.fingerprint()).bits,
                 "the net or its validation data");

  // Copying the data to the GPU pays only if this worker would otherwise read at least as much.
  const Dataset& data = *training_.samples;
  const bool rereads =
      static_cast<double>(settings_.steps) * static_cast<double>(share_) >= static_cast<double>(data.size());
  const Dataset* labels =
      resident_ && rereads && !data.is_augmented() ? resident_->keep_if_it_fits(data, runner_.label_fields()) : nullptr;
  loaded_data_ = labels != nullptr ? labels : &data;
  if (!options.resumed) start_loading(0);
}

Schedule NetLearner::schedule() const {
  return Schedule::training(*training_.samples, settings_.sharding, settings_.seed, settings_.global_batch,
                            {workers_.index(), workers_.size()});
}

void NetLearner::start_loading(std::int64_t next_batch) {
  loader_.emplace(*loaded_data_, schedule(), next_batch);
  scored_batch_ = next_batch;
}

void NetLearner::compile(const TrainOptions& options, const DeviceChoice& device, const JobLayout& layout) {
  // A step that is one graph on the GPU leaves the host no moment to sum statistics, to round gradients for the wire,
  // or to be slow.
  const bool is_one_graph =
      settings_.sync.exact() && !batch_norm_.across_workers && !options.slow_worker && !wire_.bf16;
  if (device.own_gpu != nullptr && options.servers == 0 && is_one_graph) {
    resident_.emplace(*device.own_gpu, workers_, runner_, micro_batches_, exchange_settings(), arenas_.buffers,
                      options.sync.mode.has_value());
    return;
  }
  if (batch_norm_.across_workers) runner_.use_statistics_of(settings_.global_batch);
  // Clipping needs the whole gradient, and servers or local steps would leave the factors nobody to update.
  may_factor_ = options.factors && !settings_.optimizer.clip_norm && !device.any_gpu;
  if (may_factor_ && options.servers == 0 && settings_.sync.exact() && layout.host_count() > 1) {
    wire_.factored = choose_factored(runner_, settings_.global_batch,
                                     ceil_div<std::int64_t>(settings_.global_batch, workers_.size()));
    runner_.give_factors_of(wire_.factored);
  }
  for (const Range rows : micro_batches_) runner_.program_for(rows.size());
  if (batch_norm_.across_workers && share_ == 0) {
    for (const std::int64_t length : worker_sum_lengths(runner_.plan(1).graph)) idle_sums_.emplace_back(length);
  }
}

StepProfile NetLearner::step_profile() const {
  const std::int64_t rows = micro_batches_.front().size();
  const ParameterTable& table = model_->parameters();
  StepProfile profile = profile_step(plan_training(model_->build(Phase::train, rows), table), rows,
                                     std::ssize(micro_batches_), table.weight_count());
  if (!may_factor_) profile.dense_layers.clear();
  return profile;
}

ExchangeSettings NetLearner::exchange_settings() const {
  ExchangeSettings exchange{
      .weight_count = model_->parameters().weight_count(), .optimizer = settings_.optimizer, .wire = wire_};
  for (const Parameter& parameter : model_->parameters().all()) {
    if (parameter.kind != Parameter::Kind::trained) continue;
    exchange.segments.push_back({{parameter.offset, parameter.offset + parameter.count()},
                                 parameter.rate_multiplier,
                                 parameter.decay_multiplier});
  }
  return exchange;
}

void NetLearner::introduce(Progress& progress) const {
  const std::string name = model_->name();
  progress.say(fmt::format("net: {}{} weights", name.empty() ? "" : name + ", ", model_->parameters().weight_count()));
  progress.say(fmt::format("data: {} samples for training, {}", training_.samples->size(), held_out_.description()));
  if (!classes_.empty()) progress.say(describe_classes(classes_, runner_.metrics()));
  if (resident_) progress.say(resident_->description());
  if (const auto count = wire_.factored.size(); count > 0) {
    progress.say(
        fmt::format("exchange: factors in place of the gradients of {} dense layer{}", count, count == 1 ? "" : "s"));
  }
  if (!batch_norm_.note.empty()) progress.say(batch_norm_.note);
}

void NetLearner::initialize(std::span<float> weights, const std::vector<std::string>& files, Progress& progress) {
  const Arenas arenas{.weights = weights, .buffers = arenas_.buffers};
  model_->parameters().initialize(arenas, RandomKey{settings_.seed}.fork("fillers"));
  for (const auto& line :
       load_initial_weights(*model_, files, arenas, data_replaced_ ? training_.samples.get() : nullptr))
    progress.say(line);
}

void NetLearner::connect(Exchange& exchange) {
  exchange_ = &exchange;
  arenas_.weights = exchange.weights();
  arenas_.gradients = exchange.gradients();
  if (!wire_.factored.empty()) factored_.emplace(wire_, *exchange.factors(), backend_, arenas_.gradients);
  workers_.broadcast(std::as_writable_bytes(arenas_.buffers), 0, "the initial statistics");
  if (resident_) resident_->store_buffers();
}

void NetLearner::count_labels(const Batch& batch, std::span<double> counts) const {
  const auto& metrics = runner_.metrics();
  runner_.check_and_count(batch, {0, batch.size()}, counts);
  const auto fixed = [&](const Metric& metric) { return runner_.fixed_count(metric, settings_.global_batch); };
  if (!settings_.sync.exact()) {
    // These rules exist to spare workers from meeting at every step, so this one's labels stand for all.
    for (double& count : counts) {
      count = per_count(count * static_cast<double>(settings_.global_batch), static_cast<double>(share_));
    }
  } else if (std::ranges::any_of(metrics, [&](const Metric& each) { return each.loss_weight != 0 && !fixed(each); })) {
    time_sheet_.time(Activity::waiting, [&] { workers_.sum(counts, "the count of labels"); });
  }
  for (std::size_t i = 0; i < metrics.size(); ++i) counts[i] = fixed(metrics[i]).value_or(counts[i]);
}

void NetLearner::sum_statistics(std::span<float> values) const {
  time_sheet_.time(Activity::waiting, [&] { workers_.sum(values, "BatchNorm's statistics"); });
}

// A worker without samples runs nothing, and its gradients stay zero.
void NetLearner::run_micro_batches(const Batch& batch) {
  std::ranges::fill(sums_, 0);
  for (const Range rows : micro_batches_) {
    RunArguments arguments{.arenas = arenas_, .accumulate = rows.begin > 0, .same_values = rows.begin > 0};
    arguments.on_gradients_finished = [this, &rows](std::int64_t from) {
      if (factored_) factored_->take(runner_.program_for(rows.size()), sums_.size(), rows.begin, from);
      if (rows.end == share_) time_sheet_.time(Activity::exchange, [&] { exchange_->gradients_finished(from); });
    };
    if (rows.end < share_ && !factored_) arguments.on_gradients_finished = nullptr;
    if (rows.size() == share_) arguments.sink = exchange_->sink();
    arguments.sum_over_workers = [this](std::span<float> values) { sum_statistics(values); };
    if (!runner_.run(batch, rows, std::move(arguments), sums_)) return;
  }
  for (std::vector<float>& values : idle_sums_) {
    std::ranges::fill(values, 0.0F);
    sum_statistics(values);
  }
}

void NetLearner::compute_gradients() {
  const Batch* batch = nullptr;
  time_sheet_.time(Activity::input, [&] { batch = &loader_->next(); });

  counts_.resize(counts_.size() + sums_.size());
  const auto counts = std::span(counts_).last(sums_.size());
  count_labels(*batch, counts);
  runner_.scale_losses(counts);
  if (resident_) {
    resident_->step(*batch, runner_.feeds(*batch, 0));
  } else {
    run_micro_batches(*batch);
  }
  reconciled_ = false;
}

std::span<const double> NetLearner::take_losses(bool all) {
  losses_.clear();
  const auto take = [&](std::span<const double> sums) {
    losses_.push_back(sums.empty() ? 0 : runner_.loss(sums, counts_));
    if (all_finite<double>(losses_)) ++scored_batch_;
    counts_.erase(counts_.begin(), counts_.begin() + std::ssize(sums_));
  };
  if (resident_) {
    for (const auto& sums : resident_->take_sums(all)) take(sums);
    if (all && all_finite<double>(losses_)) resident_->require_finite();
  } else {
    take(sums_);
  }
  return losses_;
}

void NetLearner::reconcile() {
  if (std::exchange(reconciled_, true)) return;
  if (resident_) resident_->fetch();
  if (workers_.size() == 1) return;
  average_running_statistics();
  if (resident_) resident_->store_buffers();
}

void NetLearner::average_running_statistics() {
  std::vector<std::span<float>> running;
  std::vector<double> weighted;
  for (const Parameter& parameter : model_->parameters().all()) {
    if (parameter.kind != Parameter::Kind::running) continue;
    for (const double value : running.emplace_back(arenas_.values_of(parameter))) {
      weighted.push_back(value * static_cast<double>(share_) / static_cast<double>(settings_.global_batch));
    }
  }
  if (weighted.empty()) return;
  workers_.sum(weighted, "the running statistics");
  auto next = weighted.begin();
  for (const auto values : running) {
    for (float& value : values) value = static_cast<float>(*next++);
  }
}

std::optional<Scores> NetLearner::validate(Validation validation) { return held_out_.evaluate(arenas_, validation); }

std::optional<std::string> NetLearner::serialize() const {
  if (!all_finite<float>(arenas_.weights) || !all_finite<float>(arenas_.buffers)) return std::nullopt;
  return model_->serialize(arenas_);
}

std::string NetLearner::locate_fault() {
  if (resident_) resident_->fetch();
  Batch batch(*training_.samples, share_);
  batch.load(schedule(), scored_batch_);
  for (const Range rows : micro_batches_) {
    const auto feeds = runner_.feeds(batch, rows.begin);
    const auto fault = find_fault(model_->build(Phase::train, rows.size()), backend_, feeds, arenas_);
    if (!fault) continue;
    if (!fault->field) return fmt::format("in layer '{}'", fault->layer);
    const Dataset& data = *training_.samples;
    return fmt::format("in layer '{}', whose input '{}' is not finite in {}", fault->layer,
                       data.fields()[*fault->field].name, data.locate(batch.samples()[rows.begin + fault->row]));
  }
  return {};
}

std::map<std::int64_t, std::string> NetLearner::layers_by_weight() const {
  const Graph graph = model_->build(Phase::train, 1).graph;
  std::map<std::int64_t, std::string> layers;
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.tensors()) {
      if (graph[id].storage == Storage::weights) layers.emplace(graph[id].offset, node.name);
    }
  }
  return layers;
}

std::vector<Setting> NetLearner::definition() const {
  auto settings = definition_of(*model_);
  std::ranges::move(definition_of(*training_.samples), std::back_inserter(settings));
  ImageOptions without_paths = images_;
  without_paths.root = without_paths.classes = "";
  for (const auto& [flag, value] : image_flags(without_paths)) settings.push_back({flag, value});
  return settings;
}

// Averaging the running statistics here would make the run's result depend on when it is saved.
void NetLearner::save(StateWriter& state) {
  if (resident_) resident_->fetch_buffers();
  const bool differ = std::ranges::count(model_->parameters().all(), Parameter::Kind::running, &Parameter::kind) > 0;
  if (differ) {
    state.own_copy(kBuffersName, arenas_.buffers, static_cast<double>(share_));
  } else {
    const auto size = std::ssize(arenas_.buffers);
    state.piece(kBuffersName, size, even_part(size, workers_.size(), workers_.index()),
                StateWriter::fetch_from(arenas_.buffers, 0));
  }
}

void NetLearner::restore(const SavedState& state, std::int64_t next_batch) {
  state.read_own(kBuffersName, arenas_.buffers);
  if (resident_) resident_->store_buffers();
  start_loading(next_batch);
  reconciled_ = false;
}

std::optional<std::string> NetLearner::serialize_saved(const SavedState& state) const {
  std::vector<float> weights(model_->parameters().weight_count());
  std::vector<float> buffers(model_->parameters().buffer_count());
  state.read(kWeightsName, 0, weights);
  state.read(kBuffersName, 0, buffers);
  return model_->serialize({.weights = weights, .buffers = buffers});
}

void NetLearner::export_snapshot(const SavedState& state, const std::string& run) const {
  if (snapshots_.has_prefix()) snapshots_.write(state, *serialize_saved(state), run);
}

}  // namespace windlass
