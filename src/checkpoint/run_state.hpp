#pragma once

// What anyone may read from a run's folder, even while the run goes on.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace windlass {

/// The exit status of a run that has stopped early with a checkpoint, and should be started again.
inline constexpr int kStoppedStatus = 75;

struct RunFailure {
  int rank = 0;       // that reported it
  std::string cause;  // as it was printed, which names the ranks at fault
};

struct RunState {
  bool finished = false;
  std::optional<std::int64_t> checkpoint_step;  // of the newest checkpoint
  std::optional<RunFailure> failure;            // of the latest job, unless that was killed
};

/// Cheap, and reads no checkpoint. A location that holds no run has the default state.
RunState read_run_state(const std::string& folder);

/// The file of weights to load for a location that the user gave. For a run's folder that is its final model, or else
/// that of its newest intact checkpoint; for a checkpoint's folder, its own. Any other location stands for itself.
/// `file_name` is the model's, such as "model.caffemodel".
std::string find_weights(const std::string& location, std::string_view file_name);

}  // namespace windlass
