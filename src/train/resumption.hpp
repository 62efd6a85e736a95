#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.hpp"
#include "cluster/cluster.hpp"
#include "train/learner.hpp"
#include "train/options.hpp"
#include "train/run_folder.hpp"
#include "train/run_settings.hpp"

namespace windlass {

/// What a job goes on from: the newest intact checkpoint in `--out`, or else `--snapshot`, or nothing.
/// Every call but the accessors is collective over all ranks, and refuses on all of them.
class Resumption {
 public:
  /// Takes the lease of an unfinished run before looking at it, and changes nothing else.
  Resumption(Cluster& cluster, const TrainOptions& options);

  /// For `choose_run_settings`.
  std::optional<RunPosition> position() const;

  /// Refuses what cannot continue that state. The arguments count on the first worker; servers have no learner.
  void check(const Learner* learner, const RunSettings* run, const std::vector<Setting>& definition);

  /// Null for a fresh start.
  const SavedState* state() const;

  /// Of the checkpoint in `--out`.
  std::optional<std::int64_t> own_step() const;

  /// The step of the schedule that this worker takes first.
  std::int64_t next_batch(const RunSettings& run) const;

  /// The run is finished, and the job asks for no more.
  bool is_complete() const { return complete_; }

  /// For people; empty for a fresh start.
  std::string description(const RunSettings& run) const;

  /// Not collective: on the first worker, after `check`. `name` is for a folder that the user has not named.
  std::unique_ptr<RunFolder> take_folder(const std::string& name);

 private:
  bool leads() const;
  void open_checkpoint(const std::string& location);
  void compare(const std::vector<Setting>& definition) const;
  void decide_on_length(const RunSettings& run);
  void read_foreign_state(const Learner* learner);

  Cluster& cluster_;
  const TrainOptions& options_;
  std::unique_ptr<RunFolder> folder_;
  FolderContents found_;  // on the first worker
  std::optional<Checkpoint> checkpoint_;
  bool is_own_ = false;
  std::unique_ptr<SavedState> foreign_;
  bool complete_ = false;
};

}  // namespace windlass
