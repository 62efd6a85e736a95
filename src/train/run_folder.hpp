#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/step_profile.hpp"
#include "cluster/layout.hpp"
#include "storage/lease.hpp"
#include "storage/log.hpp"
#include "train/job_statistics.hpp"
#include "train/progress.hpp"
#include "train/run_settings.hpp"
#include "train/scores.hpp"

namespace windlass {

enum class Ending : std::uint8_t { done, out_of_patience, signal, out_of_time };

/// The best periodic validation so far.
struct BestScore {
  std::int64_t step = 0;
  std::string name;  // of what is compared
  double value = 0;
  std::int64_t samples = 0;
  std::string data;  // a checksum of the validation data
};

/// What the training loop measured on one worker.
struct LoopResult {
  Ending ending = Ending::done;
  std::int64_t first_step = 0;
  std::int64_t last_step = 0;
  std::int64_t batches = 0;
  double seconds = 0;
  double steady_steps_per_second = 0;
  double gradient_seconds = 0;    // of a steady step
  double gradient_deviation = 0;  // of that, from step to step
  std::optional<double> training_loss;
  std::optional<Scores> validation;

  bool stopped_early() const { return ending == Ending::signal || ending == Ending::out_of_time; }
};

/// How a run went. Its counts and times are those of its last job.
struct Summary {
  RunSettings run;
  int patience = 0;
  bool sync_batchnorm = false;
  std::string device;
  int threads = 0;
  std::optional<StepProfile> step;  // of a net
  LoopResult loop;                  // the first worker's
  JobStatistics job;
  double total_seconds = 0;

  /// Both count applied samples only.
  double samples_per_second() const;
  double steady_samples_per_second() const;
};

/// What earlier jobs have left in a folder.
struct FolderContents {
  struct Finish {
    std::int64_t steps = 0;
    std::int64_t planned_steps = 0;
    int patience = 0;  // 0 for none

    bool operator==(const Finish&) const = default;
  };

  bool has_run = false;
  bool has_model = false;  // or a summary
  std::optional<Finish> finished;
  std::vector<std::int64_t> checkpoints;

  bool operator==(const FolderContents&) const = default;
};

/// The files that a run leaves, but for its checkpoints. One rank writes them all, and holds the folder's lease.
class RunFolder {
 public:
  /// Refuses a location that holds results that are not a run's.
  static FolderContents look_into(const std::string& location);

  /// Creates the folder if need be, and refuses one that another job is using.
  explicit RunFolder(std::string location);

  /// The first free one of runs/NAME-1, runs/NAME-2 and so on.
  static std::unique_ptr<RunFolder> create_numbered(std::string_view name);

  struct Start {
    std::optional<std::int64_t> checkpoint;  // the folder's own, which the job continues from
    bool trains = true;                      // it has steps left to take
    bool validates_again = false;            // at that step
  };

  /// Clears away what was left half done or came after that checkpoint, moves an earlier finish's results to
  /// finished/, and writes cluster.json.
  void begin(const JobLayout& layout, const Start& start);

  /// Refuses a folder that this host cannot see. For other ranks, after `begin`.
  static void require_visible(const std::string& location, const RankInfo& self);

  const std::string& location() const { return location_; }
  const storage::Lease& lease() const { return lease_; }

  /// Whether an earlier job has left a checkpoint at this step.
  bool had_checkpoint(std::int64_t step) const;

  /// Each adds a line to metrics.jsonl, and an event for TensorBoard. Any thread may flush them.
  void record(const Status& status, double seconds) const;
  void record(std::int64_t step, const Scores& validation, double seconds) const;
  void flush() const;

  const std::optional<BestScore>& best() const { return best_; }

  /// A better model is written there, and `record_best` then puts it in the old one's place.
  std::string next_best_folder(std::int64_t step) const;
  void record_best(const BestScore& best);

  /// Moves best/ to replaced/, for when later scores cannot be compared with its own.
  void set_best_aside();

  /// Where the timeline goes.
  std::string trace_location() const;

  /// Comes last: summary.json marks the run as finished.
  void finish(const Summary& summary) const;

 private:
  std::string file(std::string_view name) const;
  void append(const std::string& line, const std::string& event) const;
  void put_results_away(std::int64_t step) const;
  std::string free_place_for(std::string_view name) const;
  void settle_best();
  void cut_metrics(const Start& start) const;

  std::string location_;
  storage::Lease lease_;
  std::vector<std::int64_t> earlier_checkpoints_;
  std::optional<BestScore> best_;
  std::unique_ptr<storage::Log> metrics_;
  std::unique_ptr<storage::Log> events_;
};

}  // namespace windlass
