#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/pages.hpp"
#include "base/range.hpp"
#include "base/saved_state.hpp"
#include "optim/gradient_sum.hpp"
#include "optim/rules.hpp"
#include "optim/settings.hpp"

namespace windlass {

/// The scalars of step `step`, counted from 0, with no clipping, for a history that has seen `updates` before.
StepScalars step_scalars(const OptimizerSettings& settings, std::int64_t step, std::int64_t updates);

inline StepScalars step_scalars(const OptimizerSettings& settings, std::int64_t step) {
  return step_scalars(settings, step, step);
}

/// How many values the rule remembers of each weight.
int history_count(UpdateRule rule, const OwnRule* own_rule);

/// Updates one range of the weight arena on the host, and holds that range's history.
class Optimizer {
 public:
  /// `segments` are ascending and disjoint, and may reach beyond `range`. Other weights have multipliers of 1.
  Optimizer(UpdateRule rule, std::span<const Segment> segments, Range range, const OwnRule* own_rule = nullptr);

  Range range() const { return range_; }

  /// Steps the weights of `part` by the sum of `gradients`, in one pass. `weights` and each source point at the value
  /// for `part.begin`. The bits of the result depend on neither cuts, alignment, threads nor instruction set.
  /// Calls on disjoint parts may run at once. Outside a parallel region, a large part is shared among OpenMP's threads.
  /// Only a user's own rule is told the `step`.
  void apply(const StepScalars& scalars, Range part, float* weights, GradientSources gradients, std::int64_t step = 0);

  /// Null where the rule keeps none.
  std::array<float*, 2> histories_from(std::int64_t offset) const;

  /// Throws NotFinite if an update has made a weight so. Call it outside parallel regions; `step` counts from 0.
  void require_finite(std::int64_t step) const;

  /// The histories that the rule keeps, by their names in a checkpoint.
  std::vector<std::pair<std::string, std::span<float>>> histories() const;

 private:
  void apply_own_rule(const StepScalars& scalars, Range part, float* weights, GradientSources gradients,
                      std::int64_t step);

  UpdateRule rule_;
  const OwnRule* own_rule_;
  Range range_;
  std::vector<Segment> segments_;  // cover range_ exactly
  Pages first_history_;
  Pages second_history_;
  std::int64_t last_not_finite_ = -1;  // a weight
};

}  // namespace windlass
