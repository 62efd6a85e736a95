#pragma once

#include "sweep/plan.hpp"

namespace windlass::sweep {

/// Runs the trials that the sweep's folder lacks, writes its results and prints them. Returns the exit status.
int run_sweep(SweepOptions options);

}  // namespace windlass::sweep
