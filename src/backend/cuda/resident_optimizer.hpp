#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "backend/cuda/gpu.hpp"
#include "base/saved_state.hpp"
#include "optim/settings.hpp"

namespace windlass::cuda {

/// An optimizer whose history, step number and schedule are all on the device.
class ResidentOptimizer {
 public:
  /// `weights` and `gradients` are device arenas of `count` floats.
  ResidentOptimizer(Gpu& gpu, const OptimizerSettings& settings, std::span<const Segment> segments, std::int64_t count,
                    float* weights, const float* gradients);

  static std::int64_t history_bytes(UpdateRule rule, std::int64_t count);

  bool clips() const { return clip_norm_.has_value(); }

  /// On the compute stream, once a step and before its updates.
  void queue_begin_step() const;

  /// Without clipping, any part can be updated as soon as its gradients are summed.
  void queue_update(Stream stream, Range part) const;

  /// With clipping, everything at once, on the compute stream.
  void queue_clipped_update() const;

  // The device must be idle for these.

  /// The weights of `range` and their history.
  void save(StateWriter& state, Range range) const;

  /// The history and the step.
  void restore(const SavedState& state);

  /// Throws NotFinite if a step has diverged. The weights are then nearly those from before that step.
  void require_finite() const;

 private:
  std::vector<std::pair<const char*, float*>> histories() const;
  StepState download_state() const;

  Gpu& gpu_;
  Device& device_;
  std::int64_t count_;
  UpdateRule rule_;
  std::optional<float> clip_norm_;
  ReductionShape norm_shape_;
  Memory histories_, tables_;
  std::byte* partials_;
  BeginStep begin_step_;
  OptimizerArrays arrays_;
};

}  // namespace windlass::cuda
