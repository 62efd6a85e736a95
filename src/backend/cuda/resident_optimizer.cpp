#include "backend/cuda/resident_optimizer.hpp"

#include "backend/cuda/lowering.hpp"
#include "base/not_finite.hpp"
#include "optim/optimizer.hpp"

namespace windlass::cuda {

std::int64_t ResidentOptimizer::history_bytes(UpdateRule rule, std::int64_t count) {
  return float_bytes(count) * visit_rule(rule, []<typename Rule>(Rule) { return Rule::kHistories; });
}

ResidentOptimizer::ResidentOptimizer(Gpu& gpu, const OptimizerSettings& settings, std::span<const Segment> segments,
                                     std::int64_t count, float* weights, const float* gradients)
    : gpu_(gpu),
      device_(gpu.device()),
      count_(count),
      rule_(settings.rule),
      clip_norm_(settings.clip_norm),
      norm_shape_(shape_reduction(1, count, false)),
      histories_(gpu.allocate(history_bytes(rule_, count))) {
  device_.clear(Stream::compute, histories_.get(), history_bytes(rule_, count));

  const StepState start{0, step_scalars(settings, 0)};
  const std::span step_values(settings.schedule.step_values);
  Packing layout;
  const std::int64_t state_at = layout.add(sizeof start);
  const std::int64_t segments_at = layout.add(static_cast<std::int64_t>(segments.size_bytes()));
  const std::int64_t step_values_at = layout.add(static_cast<std::int64_t>(step_values.size_bytes()));
  const std::int64_t partials_at = layout.add(norm_shape_.partial_count() * static_cast<std::int64_t>(sizeof(Pair)));
  tables_ = gpu.allocate(layout.bytes());
  gpu.upload(tables_.get() + state_at, std::as_bytes(std::span(&start, 1)));
  gpu.upload(tables_.get() + segments_at, std::as_bytes(segments));
  gpu.upload(tables_.get() + step_values_at, std::as_bytes(step_values));

  partials_ = tables_.get() + partials_at;
  begin_step_ = {1, curve_of(settings.schedule), RateScaling(settings), at_offset<StepState>(tables_, state_at)};
  begin_step_.curve.step_values = at_offset<std::int64_t>(tables_, step_values_at);
  arrays_ = {.state = begin_step_.state,
             .segments = at_offset<Segment>(tables_, segments_at),
             .segment_count = std::ssize(segments),
             .gradients = gradients,
             .weights = weights,
             .first_history = at_offset<float>(histories_),
             .second_history = at_offset<float>(histories_) + count};
}

void ResidentOptimizer::queue_begin_step() const { device_.launch(Stream::compute, begin_step_); }

void ResidentOptimizer::queue_update(Stream stream, Range part) const {
  visit_rule(rule_,
             [&]<typename Rule>(Rule) { device_.launch(stream, Update<Rule>{part.size(), part.begin, arrays_}); });
}

void ResidentOptimizer::queue_clipped_update() const {
  reduce(device_, ClipNorm{{}, arrays_.gradients, *clip_norm_, begin_step_.state}, norm_shape_, partials_);
  queue_update(Stream::compute, {0, norm_shape_.terms});
}

std::vector<std::pair<const char*, float*>> ResidentOptimizer::histories() const {
  std::vector<std::pair<const char*, float*>> kept{{kHistoryName, arrays_.first_history}};
  if (history_bytes(rule_, 1) > float_bytes(1)) kept.emplace_back(kSecondHistoryName, arrays_.second_history);
  return kept;
}

StepState ResidentOptimizer::download_state() const {
  StepState now;
  gpu_.download(std::as_writable_bytes(std::span(&now, 1)), begin_step_.state);
  return now;
}

void ResidentOptimizer::save(StateWriter& state, Range range) const {
  auto arrays = histories();
  arrays.emplace_back(kWeightsName, arrays_.weights);
  for (const auto& [name, values] : arrays) {
    state.piece(name, count_, range, [this, start = values](std::int64_t first, std::span<float> into) {
      gpu_.download(std::as_writable_bytes(into), start + first);
    });
  }
}

void ResidentOptimizer::restore(const SavedState& state) {
  std::vector<float> on_host(count_);
  for (const auto& [name, values] : histories()) {
    state.read(name, 0, on_host);
    gpu_.upload(values, std::as_bytes(std::span(on_host)));
  }
  StepState start = download_state();
  start.next_step = state.step();
  gpu_.upload(begin_step_.state, std::as_bytes(std::span(&start, 1)));
}

void ResidentOptimizer::require_finite() const {
  const std::int64_t step = download_state().diverged_at;
  if (step == 0) return;
  std::vector<float> history(count_);
  gpu_.download(std::as_writable_bytes(std::span(history)), arrays_.first_history);
  fail_gradient(step, last_not_finite(history));
}

}  // namespace windlass::cuda
