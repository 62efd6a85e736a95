#pragma once

#include <cstdint>

#include "checkpoint/step_profile.hpp"
#include "graph/plan.hpp"

namespace windlass {

/// `plan` trains on one of a step's equal micro-batches, of `rows` samples. Only the last one finishes any gradients.
StepProfile profile_step(const Plan& plan, std::int64_t rows, std::int64_t micro_batches, std::int64_t weights);

}  // namespace windlass
