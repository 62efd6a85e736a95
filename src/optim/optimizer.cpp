#include "optim/optimizer.hpp"

#include <array>
#include <bit>

#include "base/fail.hpp"
#include "base/not_finite.hpp"
#include "optim/host_loops.hpp"
#include "optim/own_rule.hpp"
#include "optim/schedule.hpp"

namespace windlass {
namespace {

/// Consecutive weights with the same multipliers.
struct Stretch {
  StepScalars scalars;
  float* weights;
  float* first_history;
  float* second_history;
  GradientSources gradients;
  std::int64_t gradient_offset;
  std::int64_t count;
  mutable std::uint32_t faults = 0;  // not 0 once a new weight is not finite
};

template <typename Rule, typename Gradient>
[[gnu::always_inline]] inline void step_tile(const Stretch& stretch, Range tile, Gradient gradient) {
  const StepScalars scalars = stretch.scalars;
  float* weights = stretch.weights;
  float* first = stretch.first_history;
  float* second = stretch.second_history;
  std::uint32_t faults = 0;
#pragma omp simd reduction(| : faults)
  for (auto i = tile.begin; i < tile.end; ++i) {
    History history;
    if constexpr (Rule::kHistories >= 1) history.first = first[i];
    if constexpr (Rule::kHistories == 2) history.second = second[i];
    const float weight = stepped<Rule>(scalars, weights[i], gradient(i), history);
    weights[i] = weight;
    faults |= std::bit_cast<std::uint32_t>(weight - weight);  // NOLINT(misc-redundant-expression): 0, or NaN
    if constexpr (Rule::kHistories >= 1) first[i] = history.first;
    if constexpr (Rule::kHistories == 2) second[i] = history.second;
  }
  stretch.faults |= faults;
}

template <typename Rule>
[[gnu::always_inline]] inline void step_by_rule(const Stretch& stretch) {
  const auto sources = stretch.gradients;
  const float* last = sources.back() + stretch.gradient_offset;
  if (sources.size() == 1) {
    step_tile<Rule>(stretch, {0, stretch.count}, [=](std::int64_t i) { return last[i]; });
    return;
  }
  // All sources but the last are summed a tile at a time, which never leaves the first-level cache.
  constexpr std::int64_t kTile = 512;
  alignas(64) std::array<float, kTile> sum;
  for (std::int64_t begin = 0; begin < stretch.count; begin += kTile) {
    const Range tile{begin, std::min(begin + kTile, stretch.count)};
    const float* others = sources.front() + stretch.gradient_offset + begin;
    if (sources.size() > 2) {
      add_sources(sources.first(sources.size() - 1), stretch.gradient_offset + begin, tile.size(), sum.data());
      others = sum.data();
    }
    step_tile<Rule>(stretch, tile, [=](std::int64_t i) { return others[i - begin] + last[i]; });
  }
}

/// Without momentum the history has no effect, and leaving it alone saves a third of the traffic with memory.
struct SgdWithoutMomentum {
  static constexpr int kHistories = 0;
  float operator()(const StepScalars& s, float gradient, History& h) const { return rules::Sgd{}(s, gradient, h); }
};

WINDLASS_EACH_VECTOR_WIDTH void step_stretch(UpdateRule rule, const Stretch& stretch) {
  if (rule == UpdateRule::sgd && stretch.scalars.momentum == 0) {
    step_by_rule<SgdWithoutMomentum>(stretch);
    return;
  }
  visit_rule(rule, [&]<typename Rule>(Rule) __attribute__((always_inline)) { step_by_rule<Rule>(stretch); });
}

std::vector<Segment> cover(std::span<const Segment> segments, Range range) {
  std::vector<Segment> covering;
  auto reached = range.begin;
  for (Segment segment : segments) {
    segment.range = overlap(segment.range, range);
    if (segment.range.empty()) continue;
    expect(segment.range.begin >= reached, "segments are ascending and disjoint");
    if (segment.range.begin > reached) covering.push_back({.range = {reached, segment.range.begin}});
    covering.push_back(segment);
    reached = segment.range.end;
  }
  if (reached < range.end) covering.push_back({.range = {reached, range.end}});
  return covering;
}

}  // namespace

int history_count(UpdateRule rule, const OwnRule* own_rule) {
  return own_rule != nullptr ? 2 : visit_rule(rule, []<typename Rule>(Rule) { return Rule::kHistories; });
}

StepScalars step_scalars(const OptimizerSettings& settings, std::int64_t step, std::int64_t updates) {
  const bool adam = settings.rule == UpdateRule::adam;
  StepScalars scalars{.l2_decay = settings.l1_decay || settings.decoupled_decay ? 0 : settings.weight_decay,
                      .l1_decay = settings.l1_decay ? settings.weight_decay : 0,
                      .momentum = settings.momentum,
                      .square_decay = adam ? settings.momentum2 : settings.rms_decay,
                      .rate_after_history = settings.as_pytorch ? 1.0F : 0.0F};
  RateScaling(settings).apply(scalars, learning_rate(settings.schedule, step), updates);
  return scalars;
}

Optimizer::Optimizer(UpdateRule rule, std::span<const Segment> segments, Range range, const OwnRule* own_rule)
    : rule_(rule),
      own_rule_(own_rule),
      range_(range),
      segments_(cover(segments, range)),
      first_history_(range.size() * sizeof(float)),
      second_history_(history_count(rule, own_rule) == 2 ? first_history_.size() : 0) {}

std::array<float*, 2> Optimizer::histories_from(std::int64_t offset) const {
  const auto from = [&](const Pages& pages) {
    return pages.size() == 0 ? nullptr : &pages.as<float>()[offset - range_.begin];
  };
  return {from(first_history_), from(second_history_)};
}

void Optimizer::apply(const StepScalars& scalars, Range part, float* weights, GradientSources gradients,
                      std::int64_t step) {
  if (part.empty()) return;
  expect(overlap(part, range_) == part && !gradients.empty(), "an update has gradients and lies in the range");
  if (own_rule_ != nullptr) {
    apply_own_rule(scalars, part, weights, gradients, step);
    return;
  }
  for_each_block(part, [&](Range block) {
    auto segment = std::ranges::upper_bound(segments_, block.begin, {}, [](const Segment& s) { return s.range.end; });
    for (; segment != segments_.end() && segment->range.begin < block.end; ++segment) {
      if (segment->rate_multiplier == 0) continue;
      const Range stretch = overlap(segment->range, block);
      const auto [first, second] = histories_from(stretch.begin);
      const Stretch work{.scalars = scalars.multiplied(segment->rate_multiplier, segment->decay_multiplier),
                         .weights = weights + (stretch.begin - part.begin),
                         .first_history = first,
                         .second_history = second,
                         .gradients = gradients,
                         .gradient_offset = stretch.begin - part.begin,
                         .count = stretch.size()};
      step_stretch(rule_, work);
      if (work.faults == 0) continue;
      const auto fault = stretch.begin + last_not_finite({work.weights, work.weights + work.count});
#pragma omp critical(windlass_not_finite)
      last_not_finite_ = std::max(last_not_finite_, fault);
    }
  });
}

void Optimizer::apply_own_rule(const StepScalars& scalars, Range part, float* weights, GradientSources gradients,
                               std::int64_t step) {
  std::array<float, kBlockFloats> sum;
  for (auto begin = part.begin; begin < part.end; begin += kBlockFloats) {
    const auto offset = begin - part.begin;
    const auto gradient = std::span(sum).first(std::min(kBlockFloats, part.end - begin));
    if (gradients.size() == 1) {
      std::copy_n(gradients.front() + offset, gradient.size(), sum.begin());
    } else {
      add_sources(gradients, offset, std::ssize(gradient), sum.data());
    }
    const auto [first, second] = histories_from(begin);
    const WeightUpdate update{.first = static_cast<std::uint64_t>(begin),
                              .weights = {weights + offset, gradient.size()},
                              .history = {first, gradient.size()},
                              .second_history = {second, gradient.size()},
                              .step = step};
    own_rule_->apply(scalars, update, gradient);
    if (!all_finite<float>(update.weights)) last_not_finite_ = begin + last_not_finite(update.weights);
  }
}

void Optimizer::require_finite(std::int64_t step) const {
  if (last_not_finite_ >= 0) fail_gradient(step + 1, last_not_finite_);
}

std::vector<std::pair<std::string, std::span<float>>> Optimizer::histories() const {
  std::vector<std::pair<std::string, std::span<float>>> kept{{kHistoryName, first_history_.as<float>()}};
  if (history_count(rule_, own_rule_) == 2) kept.emplace_back(kSecondHistoryName, second_history_.as<float>());
  return kept;
}

}  // namespace windlass
