#pragma once

#include <span>

#include "sweep/point_runner.hpp"

namespace windlass::sweep {

/// Gives each point that lacks trials a job, unless it has one already, and waits until all have ended.
void run_as_slurm_jobs(const SweepOptions& options, std::span<const PointRunner> points, const Starter& starter);

}  // namespace windlass::sweep
