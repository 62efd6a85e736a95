#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sweep/starter.hpp"

namespace windlass::sweep {

/// The trials of one point. Each has a folder of its own, and is done once that has a trial.json.
class PointRunner {
 public:
  PointRunner(const SweepOptions& options, const Workload& workload, SweepPoint point);

  const SweepPoint& point() const { return point_; }
  const std::filesystem::path& folder() const { return folder_; }

  bool is_complete() const;

  /// Runs what is missing of a round, counted from 1. Programs take turns at going first, and one that fails is not
  /// tried again.
  void run_round(int round, const Starter& starter) const;

  /// For the programs that lack trials and have no failure of their own.
  void note_failure(const std::string& cause) const;
  void forget_failures() const;

  /// Reads the point's results so far, and what they say of hardware and versions, into the record.
  void collect(report::SweepRecord& record) const;

 private:
  std::vector<std::string> programs() const;
  std::filesystem::path trial_folder(const std::string& program, int round) const;
  std::filesystem::path failure_file(const std::string& program) const;
  bool has_trial(const std::string& program, int round) const;

  std::int64_t steps(const Starter& starter) const;
  report::Trial train(std::int64_t steps, const std::filesystem::path& folder, const Starter& starter) const;
  report::Trial run_peer(const Peer& peer, const std::filesystem::path& folder, const Starter& starter) const;

  const SweepOptions& options_;
  const Workload& workload_;
  SweepPoint point_;
  std::filesystem::path folder_;
};

}  // namespace windlass::sweep
