#pragma once

#include <string>

#include "train/run_settings.hpp"

namespace windlass {

/// Over which samples BatchNorm takes its statistics.
struct BatchNormChoice {
  bool across_workers = false;
  std::string note;  // for people; may be empty
};

/// The same on every worker. Refuses `--sync-batchnorm on` where it cannot be done, with the reason.
BatchNormChoice choose_batch_norm(const TrainOptions& options, const Solver& solver, const RunSettings& run,
                                  int workers, bool net_has_batch_norm);

}  // namespace windlass
