#include "train/resident_exchange.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backend/cuda/resident_training.hpp"

namespace windlass {
namespace {

/// A data set of which only some fields are at hand, in memory. Reading leaves the others' arrays untouched.
class SomeFields final : public Dataset {
 public:
  SomeFields(const Dataset& whole, std::map<std::size_t, std::vector<std::byte>> values)
      : whole_(whole), values_(std::move(values)) {}

  std::int64_t size() const override { return whole_.size(); }
  const std::vector<Field>& fields() const override { return whole_.fields(); }
  std::string locate(std::int64_t sample) const override { return whole_.locate(sample); }

  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const override {
    for (const auto& [field, values] : values_) {
      const std::size_t bytes = fields()[field].sample_bytes();
      std::byte* to = arrays[field];
      for (const std::int64_t sample : samples) to = std::copy_n(&values[sample * bytes], bytes, to);
    }
  }

 private:
  const Dataset& whole_;
  std::map<std::size_t, std::vector<std::byte>> values_;
};

}  // namespace

ResidentExchange::ResidentExchange(cuda::Gpu& gpu, const Group& workers, const NetRunner& runner,
                                   std::vector<Range> micro_batches, const ExchangeSettings& settings,
                                   std::span<float> buffers, bool insists_on_nccl)
    : gpu_(gpu),
      workers_(workers),
      uses_nccl_(workers.size() > 1 || insists_on_nccl),
      weights_(settings.weight_count * sizeof(float)),
      buffers_(buffers),
      training_(std::make_unique<cuda::ResidentTraining>(
          gpu, cuda::TrainingSettings{.plan = [&runner](std::int64_t rows) { return runner.plan(rows); },
                                      .field_count = runner.field_count(),
                                      .micro_batches = std::move(micro_batches),
                                      .weight_count = settings.weight_count,
                                      .buffer_count = std::ssize(buffers),
                                      .segments = settings.segments,
                                      .optimizer = settings.optimizer})) {}

ResidentExchange::~ResidentExchange() = default;

void ResidentExchange::start(const std::function<void(std::span<float> weights)>& initialize) {
  cuda::Communicator::Id id{};
  if (workers_.index() == 0) {
    initialize(weights());
    if (uses_nccl_) id = gpu_.device().make_communicator_id();
  }
  workers_.broadcast(weights_.as(), 0, "the initial weights");
  training_->store({.weights = weights()});
  if (!uses_nccl_) return;
  workers_.broadcast(id, 0, "NCCL's meeting point");
  training_->join(id, workers_.index(), workers_.size());
}

const Dataset* ResidentExchange::keep_if_it_fits(const Dataset& data, const std::vector<LabelField>& checked) {
  if (!training_->reserve_samples(data.size())) return nullptr;
  std::map<std::size_t, std::vector<std::byte>> labels;
  for (const LabelField& each : checked) labels.try_emplace(each.field);
  for_each_batch(data, 1, [&](const Batch& batch) {
    for (std::size_t field = 0; field < data.fields().size(); ++field) {
      training_->keep_samples(field, batch.samples().front(), batch.field(field));
    }
    for (auto& [field, values] : labels)
      values.insert(values.end(), batch.field(field).begin(), batch.field(field).end());
  });
  labels_ = std::make_unique<SomeFields>(data, std::move(labels));
  return labels_.get();
}

std::string ResidentExchange::description() const {
  return fmt::format("each step is one graph{}; the data {}", uses_nccl_ ? ", with NCCL" : "",
                     labels_ ? "stays on the GPU" : "is streamed to the GPU");
}

void ResidentExchange::step(const Batch& batch, std::span<const void* const> feeds) {
  training_->step(feeds, batch.samples());
}

std::vector<std::vector<double>> ResidentExchange::take_sums(bool all) {
  if (all) training_->finish_steps();
  return training_->take_results();
}

void ResidentExchange::fetch() { training_->fetch({.weights = weights(), .buffers = buffers_}); }

void ResidentExchange::fetch_buffers() { training_->fetch({.buffers = buffers_}); }

void ResidentExchange::require_finite() { training_->idle_optimizer().require_finite(); }

// Every worker has all of the state, so each saves an equal part.
void ResidentExchange::save(StateWriter& state) {
  training_->idle_optimizer().save(state, even_part(std::ssize(weights()), workers_.size(), workers_.index()));
}

void ResidentExchange::read_state(const SavedState& state) {
  state.read(kWeightsName, 0, weights());
  training_->store({.weights = weights()});
  training_->idle_optimizer().restore(state);
}

void ResidentExchange::store_buffers() { training_->store({.buffers = buffers_}); }

// A worker that left NCCL early would look to the others like one that failed.
void ResidentExchange::finish() {
  training_->finish_steps();
  workers_.barrier("the other workers' last steps");
}

}  // namespace windlass
