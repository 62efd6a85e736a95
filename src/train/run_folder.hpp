#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cluster/layout.hpp"
#include "train/job_statistics.hpp"
#include "train/progress.hpp"
#include "train/run_settings.hpp"
#include "train/scores.hpp"

namespace windlass {

/// What the training loop measured on one worker.
struct LoopResult {
  std::int64_t batches = 0;
  double seconds = 0;
  double steady_steps_per_second = 0;
  std::optional<double> training_loss;
  std::optional<Scores> validation;
};

/// How a run went.
struct Summary {
  RunSettings run;
  bool sync_batchnorm = false;
  std::string device;
  int threads = 0;
  LoopResult loop;  // the first worker's
  JobStatistics job;
  double total_seconds = 0;

  /// Both count applied samples only.
  double samples_per_second() const;
  double steady_samples_per_second() const;
};

/// The files that a run leaves, all written by one rank. None is ever replaced.
class RunFolder {
 public:
  /// Refuses a folder that holds the files of another run.
  static void require_unused(const std::string& location);

  /// Takes the folder by writing cluster.json, which also shows that it is writable.
  static RunFolder create(const std::string& location, const JobLayout& layout);

  /// The same for the first free one of runs/NAME-1, runs/NAME-2 and so on.
  static RunFolder create_numbered(std::string_view name, const JobLayout& layout);

  const std::string& location() const { return location_; }

  /// Each adds a line to metrics.jsonl.
  void record(const Status& status, double seconds) const;
  void record(std::int64_t step, const Scores& validation, double seconds) const;

  /// Each returns where the file is.
  std::string save_snapshot(std::int64_t step, std::string_view file_name, std::string_view bytes) const;
  std::string save_model(std::string_view file_name, std::string_view bytes) const;

  /// Where the timeline goes.
  std::string trace_location() const;

  /// Comes last: summary.json marks the run as finished.
  void finish(const Summary& summary) const;

 private:
  explicit RunFolder(std::string location) : location_(std::move(location)) {}

  std::string write(std::string_view name, std::string_view bytes) const;

  std::string location_;
};

}  // namespace windlass
