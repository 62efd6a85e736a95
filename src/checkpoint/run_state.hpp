#pragma once

// What anyone may read from a run's folder, even while the run goes on.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace windlass {

/// The exit status of a run that has stopped early with a checkpoint, and should be started again.
inline constexpr int kStoppedStatus = 75;

/// Written last: a run that has it is finished.
inline constexpr std::string_view kSummaryName = "summary.json";
inline constexpr std::string_view kFailureName = "failure.json";
inline constexpr std::string_view kInputsName = "inputs.json";
inline constexpr std::string_view kClassesName = "classes.txt";  // reads as the input --classes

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

/// For `read_run_state` to find. Any rank may call it as the job ends, and it never throws.
void leave_failure(const std::string& folder, const RunFailure& failure);

/// What a run's latest job was given, as locations that do not depend on the working directory.
struct RunInputs {
  std::string solver;
  std::string net;
  std::vector<std::string> data;
  std::vector<std::string> val;
  std::vector<std::pair<std::string, std::string>> image_flags;
  std::vector<std::string> losses;
  std::vector<std::string> metrics;
};

void write_run_inputs(const std::string& folder, RunInputs inputs);

/// From a run's folder, or one of its checkpoints or its `best`. Nothing if the location is none of these.
std::optional<RunInputs> read_run_inputs(const std::string& location);

/// The file of weights to load for a location that the user gave. For a run's folder that is its final model, or else
/// that of its newest intact checkpoint; for a checkpoint's folder, its own. Any other location stands for itself.
/// `file_name` is the model's, such as "model.caffemodel".
std::string find_weights(const std::string& location, std::string_view file_name);

}  // namespace windlass
