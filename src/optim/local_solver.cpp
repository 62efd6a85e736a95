#include "optim/local_solver.hpp"

#include <array>

#include "optim/host_loops.hpp"

namespace windlass {
namespace {

WINDLASS_EACH_VECTOR_WIDTH void add_difference(std::span<float> sum, bool afresh, float scale, const float* before,
                                               const float* after) {
  if (afresh) {
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] = scale * (before[i] - after[i]);
  } else {
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += scale * (before[i] - after[i]);
  }
}

}  // namespace

LocalSolver::LocalSolver(const OptimizerSettings& settings, std::span<const Segment> segments,
                         std::int64_t weight_count, double share)
    : settings_(settings),
      optimizer_(settings.rule, segments, {0, weight_count}, settings.own_rule),
      gradients_(weight_count * sizeof(float)),
      share_(share) {}

void LocalSolver::step(std::int64_t step, std::span<float> weights, std::span<float> sum) {
  const bool afresh = pending_++ == 0;
  if (share_ == 0) return;  // a worker without samples has no say
  StepScalars scalars = step_scalars(settings_, step, updates_++);
  scalars.gradient_scale = static_cast<float>(1 / share_);
  if (settings_.clip_norm) {
    scalars.gradient_scale *= clipping_scale(squared_norm(gradients()) / (share_ * share_), *settings_.clip_norm);
  }
  const auto step_block = [&](Range block) {
    alignas(64) std::array<float, kBlockFloats> before;
    float* values = &weights[block.begin];
    const float* gradient = &gradients()[block.begin];
    std::copy_n(values, block.size(), before.begin());
    optimizer_.apply(scalars, block, values, {&gradient, 1}, step);
    add_difference(sum.subspan(block.begin, block.size()), afresh, static_cast<float>(share_), before.data(), values);
  };
  for_each_block(optimizer_.range(), step_block, settings_.own_rule != nullptr);  // a user's rule may throw
  optimizer_.require_finite(step);
}

void LocalSolver::save(StateWriter& state) const {
  for (const auto& [name, values] : optimizer_.histories()) state.own_copy(name, values, share_);
}

void LocalSolver::restore(const SavedState& state) {
  for (const auto& [name, values] : optimizer_.histories()) state.read_own(name, values);
  updates_ = state.step();
}

}  // namespace windlass
