#pragma once

#include <cstdint>
#include <span>

#include "base/pages.hpp"
#include "optim/optimizer.hpp"

namespace windlass {

/// One worker's own copy of the solver. It steps private weights as if this worker's samples were the whole batch, and
/// keeps the sum of those steps. Its history lasts for the whole run.
class LocalSolver {
 public:
  /// `share` is the worker's part of the global batch, by which its gradients arrive scaled.
  LocalSolver(const OptimizerSettings& settings, std::span<const Segment> segments, std::int64_t weight_count,
              double share);

  std::span<float> gradients() const { return gradients_.as<float>(); }

  /// Takes a step at the rate of the run's step `step`, and adds `share` times what it subtracted to `sum`.
  void step(std::int64_t step, std::span<float> weights, std::span<float> sum);

  /// The steps in the sum.
  std::int64_t pending() const { return pending_; }

  /// The next step starts the sum afresh.
  void restart_sum() { pending_ = 0; }

  /// The history, as this worker's own copy. Between sums only.
  void save(StateWriter& state) const;
  void restore(const SavedState& state);

 private:
  OptimizerSettings settings_;
  Optimizer optimizer_;
  Pages gradients_;
  double share_;
  std::int64_t updates_ = 0;
  std::int64_t pending_ = 0;
};

}  // namespace windlass
