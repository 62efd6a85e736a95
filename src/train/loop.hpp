#pragma once

#include "cluster/cluster.hpp"
#include "sync/exchange.hpp"
#include "train/learner.hpp"
#include "train/progress.hpp"
#include "train/run_folder.hpp"
#include "train/run_settings.hpp"
#include "train/time_sheet.hpp"

namespace windlass {

struct LoopParts {
  Cluster& cluster;
  Exchange& exchange;
  Learner& learner;
  Progress& progress;
  TimeSheet& time_sheet;
  const RunFolder* folder;  // on the first worker only
  double slowdown = 1;      // this worker pretends that its gradients take so many times as long
};

/// The one training loop; collective over the workers. It steps, records, validates and saves the model, and returns
/// what it measured. It does not finish the exchange. A loss that is not finite is an error that names the step.
LoopResult run_training_loop(const RunSettings& settings, const LoopParts& parts);

}  // namespace windlass
