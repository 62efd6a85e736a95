#pragma once

#include <cstdint>
#include <optional>

#include "cluster/cluster.hpp"
#include "train/checkpointer.hpp"
#include "train/options.hpp"
#include "train/stopwatch.hpp"

namespace windlass {

/// What a signal or a clock asks of the run. Each includes those before it.
enum class Call : std::uint8_t { none, save, stop_for_time, stop_for_signal };

/// Turns what reaches one worker at any moment into a decision of all workers at one step. They meet for that a few
/// times a second, which costs a step next to nothing.
class Lookout {
 public:
  /// `seconds_apart` is what the meetings aim for.
  Lookout(Cluster& cluster, const Checkpointer& checkpointer, const CheckpointOptions& options,
          const Stopwatch& since_start, double seconds_apart, std::int64_t step);

  /// What this worker alone knows. Cheap.
  Call own_call() const;

  std::int64_t next_meeting() const { return last_meeting_ + steps_apart_; }

  /// About so many steps take these seconds; the same on every worker.
  std::int64_t steps_in(double seconds) const;

  /// Collective over the workers, all at `step`.
  Call meet(std::int64_t step);

  /// Work between steps took so long, and may do so again before the next meeting.
  void note_pause(double seconds);

 private:
  Cluster& cluster_;
  const Checkpointer& checkpointer_;
  const CheckpointOptions& options_;
  const Stopwatch& since_start_;
  double seconds_apart_;
  std::int64_t last_meeting_;
  std::int64_t steps_apart_ = 1;
  Stopwatch since_meeting_;
  double paused_ = 0;  // since the last meeting
  double longest_pause_ = 0;
  double step_seconds_ = 0;
};

}  // namespace windlass
