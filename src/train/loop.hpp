#pragma once

#include "cluster/cluster.hpp"
#include "sync/exchange.hpp"
#include "train/checkpointer.hpp"
#include "train/learner.hpp"
#include "train/progress.hpp"
#include "train/run_folder.hpp"
#include "train/run_settings.hpp"
#include "train/stopwatch.hpp"
#include "train/time_sheet.hpp"

namespace windlass {

struct LoopParts {
  Cluster& cluster;
  Exchange& exchange;
  Learner& learner;
  Progress& progress;
  TimeSheet& time_sheet;
  const CheckpointOptions& options;
  const Stopwatch& since_start;
  RunFolder* folder;           // on the first worker only
  Checkpointer* checkpointer;  // null if the run keeps no checkpoints
  double slowdown = 1;         // this worker pretends that its gradients take so many times as long

  std::int64_t next_batch = 0;  // the schedule's step that the learner takes first
  double earlier_seconds = 0;   // that earlier jobs spent in the loop
  bool sync_batchnorm = false;
};

/// The one training loop; collective over the workers. From the exchange's step on, it steps, records, validates and
/// saves, and returns what it measured. It does not finish the exchange. It throws NotFinite if the run diverges.
LoopResult run_training_loop(const RunSettings& settings, const LoopParts& parts);

}  // namespace windlass
