#pragma once

#include <cstdint>
#include <vector>

namespace windlass {

/// Where a run stood when it was saved, and how it took its samples.
struct RunPosition {
  std::int64_t step = 0;
  std::int64_t samples = 0;  // the place in the global stream
  double seconds = 0;        // in the training loop, over all of the run's jobs
  std::int64_t global_batch = 1;
  std::int64_t asked_batch = 1;  // for each worker, by --batch or the net, times iter_size
  std::int64_t micro_batch = 1;  // the most that a worker computed at once
  bool sync_batchnorm = false;
  std::vector<std::int64_t> next_batches;  // by worker: the step of the schedule that it was to take next
};

}  // namespace windlass
