#pragma once

#include <cstdint>
#include <vector>

#include "optim/settings.hpp"
#include "ps/wire.hpp"

namespace windlass {

struct TableSettings {
  std::int64_t weight_count = 0;
  std::vector<Segment> segments;  // ascending and disjoint; weights outside them have multipliers of 1
  OptimizerSettings optimizer;
  std::int64_t smallest_bucket = std::int64_t{1} << 15;  // in floats
  WireSettings wire;
  bool takes_sums_of_steps = false;  // not gradients, so its optimizer is the outer step and not the solver
};

}  // namespace windlass
