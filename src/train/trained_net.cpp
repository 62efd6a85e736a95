#include "base/fail.hpp"
#include "base/pages.hpp"
#include "checkpoint/run_state.hpp"
#include "formats/onnx/onnx_model.hpp"
#include "train/evaluator.hpp"
#include "train/net_predictor.hpp"
#include "train/run_settings.hpp"
#include "train/trained_model.hpp"
#include "train/weights.hpp"

namespace windlass {
namespace {

constexpr int kAttempts = 10;

std::unique_ptr<Model> model_of(const TestOptions& options) {
  const Solver solver = choose_solver(options);
  return load_model(solver.model, solver.random_seed.value_or(kDefaultSeed));
}

class TrainedNet final : public TrainedModel {
 public:
  TrainedNet(TestOptions options, Cluster& cluster, const Machine& machine)
      : options_(std::move(options)), cluster_(cluster), machine_(machine) {}

  Scores score() override {
    model_ = model_of(options_);
    if (onnx::is_onnx(model_->file_name()) && options_.objective.losses.empty() && options_.objective.metrics.empty()) {
      refuse("give --loss or --metric, to say what to score");
    }
    const PhaseData data = open_and_bind(*model_, Phase::test, data_option(), cluster_.host_peers());
    const std::int64_t batch = prepare(data);
    Evaluator evaluator(*model_, data, *machine_.device.backend, batch, cluster_.peers());
    introduce(machine_, cluster_);
    return evaluator.evaluate(arenas_, evaluator.size());
  }

  std::unique_ptr<Predictor> predictor(const std::vector<std::string>& features) override {
    const std::string net = choose_solver(options_).model.test.path;
    model_ = onnx::is_onnx(net) ? onnx::load_for_prediction(net, options_.objective, features) : model_of(options_);
    PredictionData data = open_for_prediction(*model_, data_option(), cluster_.host_peers());
    const std::int64_t batch = prepare(data);
    const Group& workers = cluster_.peers();
    auto result = make_net_predictor(*model_, std::move(data), arenas_, *machine_.device.backend, features, batch,
                                     {workers.index(), workers.size()});
    introduce(machine_, cluster_);
    return result;
  }

 private:
  DataOption data_option() const {
    DataOption option{"--data", options_.data, {}, options_.images};
    // Nothing is read twice, unless workers share blocks or a sample spans steps.
    if (cluster_.host_peers().size() == 1 && !options_.images.arrays.any()) option.reader = kSinglePass;
    if (const auto inputs = options_.run.empty() ? std::nullopt : read_run_inputs(options_.run))
      option.training = inputs->data;
    return option;
  }

  /// Loads the weights, and returns the batch.
  std::int64_t prepare(const PhaseData& data) {
    const Group& workers = cluster_.peers();
    const ParameterTable& table = model_->parameters();
    const std::int64_t batch = options_.batch.value_or(data.net_batch);
    workers.agree(RandomKey{}.fork(data.samples->size()).fork(batch).bits, "the batch or the amount of data");
    workers.agree(RandomKey{}.fork(table.weight_count()).fork(table.buffer_count()).bits, "the net");
    weights_ = Pages(table.weight_count() * sizeof(float));
    buffers_ = Pages(table.buffer_count() * sizeof(float));
    arenas_ = {.weights = weights_.as<float>(), .buffers = buffers_.as<float>()};
    // One worker reads them, since the newest checkpoint of a run that goes on may not be the same for all.
    if (workers.index() == 0) load_weights();
    workers.broadcast(weights_.as(), 0, "the weights");
    workers.broadcast(buffers_.as(), 0, "the weights");
    return batch;
  }

  /// A run that goes on may remove the checkpoint that is being read, but only once it has a newer one.
  void load_weights() const {
    if (options_.weights.empty()) {
      model_->load_own_weights(arenas_);
      return;
    }
    const auto newest = [&] { return read_run_state(options_.weights.back()).checkpoint_step; };
    for (int attempt = 1;; ++attempt) {
      const auto step = newest();
      try {
        require_weights(*model_, options_.weights, arenas_);
        return;
      } catch (const InputError&) {
        if (attempt == kAttempts || newest() == step) throw;
      }
    }
  }

  TestOptions options_;
  Cluster& cluster_;
  const Machine& machine_;
  std::unique_ptr<Model> model_;
  Pages weights_;
  Pages buffers_;
  Arenas arenas_;
};

}  // namespace

std::unique_ptr<TrainedModel> open_trained_net(const TestOptions& options, Cluster& cluster, const Machine& machine) {
  return std::make_unique<TrainedNet>(options, cluster, machine);
}

}  // namespace windlass
