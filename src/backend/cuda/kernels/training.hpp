#pragma once

// The kernels that surround forward and backward when the whole step stays on the device.

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "backend/cuda/kernels/launch.hpp"
#include "optim/rules.hpp"
#include "optim/schedule.hpp"

namespace windlass::cuda {

/// Lives on the device, so that one recorded graph serves every step.
struct StepState {
  std::int64_t next_step = 0;
  StepScalars scalars;
  std::int64_t diverged_at = 0;  // the first step, from 1, that would have made a weight not finite
};

/// One thread, which sets the step's rate and counts the step.
struct BeginStep {
  std::int64_t count;
  RateCurve curve;
  RateScaling scaling;
  StepState* state;

  WINDLASS_PORTABLE void operator()(std::int64_t /*index*/) const {
    const std::int64_t step = state->next_step++;
    scaling.apply(state->scalars, curve(step), step);
  }
};

/// Picks rows of a data set that stays on the device.
template <typename Word>
struct PickRows {
  std::int64_t count;
  std::int64_t row_words;
  const std::int64_t* rows;
  const Word* from;
  Word* to;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    to[i] = from[rows[i / row_words] * row_words + i % row_words];
  }
};

struct ClipNorm : Adding {
  const float* gradients;
  float limit;
  StepState* state;

  WINDLASS_PORTABLE Pair term(std::int64_t /*output*/, std::int64_t i) const {
    // The second sum serves once the first has overflowed, which is when clipping matters most.
    const float shrunk = gradients[i] * 0x1p-80F;
    return {gradients[i] * gradients[i], shrunk * shrunk};
  }
  WINDLASS_PORTABLE void store(std::int64_t /*output*/, Pair total) const {
    const double squared_norm = total.first < 0x1p120F ? total.first : total.second * 0x1p160;
    state->scalars.gradient_scale = clipping_scale(squared_norm, limit);
  }
};

/// The arrays of an update, each over the whole arena.
struct OptimizerArrays {
  StepState* state;
  const Segment* segments;
  std::int64_t segment_count;
  const float* gradients;
  float* weights;
  float* first_history;
  float* second_history;

  WINDLASS_PORTABLE Segment segment_of(std::int64_t weight) const {
    std::int64_t low = 0;
    for (std::int64_t high = segment_count; low < high;) {
      const std::int64_t middle = (low + high) / 2;
      if (segments[middle].range.end <= weight) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low < segment_count && segments[low].range.begin <= weight ? segments[low] : Segment{};
  }
};

/// Clipping, decay and the rule in one pass over `count` weights from `first` on, whichever parameters they are in.
/// The host looks only now and then, so a fault stays to be seen: it marks the history, and no later step changes
/// anything.
template <typename Rule>
struct Update {
  std::int64_t count;
  std::int64_t first;
  OptimizerArrays a;

  WINDLASS_PORTABLE void operator()(std::int64_t index) const {
    const std::int64_t i = first + index;
    const Segment segment = a.segment_of(i);
    const std::int64_t diverged_at = a.state->diverged_at;
    if (segment.rate_multiplier == 0 || (diverged_at != 0 && diverged_at != a.state->next_step)) return;
    History history{a.first_history[i], Rule::kHistories == 2 ? a.second_history[i] : 0};
    const float weight = stepped<Rule>(a.state->scalars.multiplied(segment.rate_multiplier, segment.decay_multiplier),
                                       a.weights[i], a.gradients[i], history);
    if (std::fabs(weight) <= FLT_MAX) {
      a.weights[i] = weight;
    } else {
      history.first = weight;
      a.state->diverged_at = a.state->next_step;  // every thread that writes this writes the same
    }
    a.first_history[i] = history.first;
    if constexpr (Rule::kHistories == 2) a.second_history[i] = history.second;
  }
};

}  // namespace windlass::cuda
