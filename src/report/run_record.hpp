#pragma once

// A run's folder, as read by those who look at it afterwards. docs/training.md describes the files.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/step_profile.hpp"
#include "report/curve.hpp"

namespace windlass::report {

using Figures = std::map<std::string, double>;

struct RankRecord {
  int rank = 0;
  bool is_worker = true;
  int index = 0;
  std::string host;
  double batches = 0;
  double peak_bytes = 0;
  Figures seconds;  // by phase

  double seconds_in(const std::string& phase) const { return seconds.contains(phase) ? seconds.at(phase) : 0; }

  /// Of its own work, without the exchange's.
  double seconds_per_batch() const;

  /// "worker 3"
  std::string name() const;
};

/// Its counts and times are those of the run's last job.
struct RunSummary {
  std::int64_t steps = 0;
  std::int64_t resumed_at = 0;
  std::int64_t global_batch = 0;
  double epochs = 0;
  double samples = 0;
  int threads = 0;
  std::string sync;
  std::string sync_rule;
  std::string device;
  double samples_per_second = 0;
  double steady_samples_per_second = 0;
  double total_seconds = 0;
  Figures validation;
  std::string best;  // as in "loss 0.39 at step 400"
  std::vector<double> staleness;
  std::vector<RankRecord> servers;
  std::vector<RankRecord> workers;  // never empty

  std::optional<StepProfile> step;  // of a net
  double gradient_seconds = 0;
  double gradient_deviation = 0;

  /// Over the workers.
  double mean_seconds_in(const std::string& phase) const;

  /// The worker that takes longest over a batch.
  const RankRecord& slowest() const;
  double median_seconds_per_batch() const;
};

struct LinkRecord {
  double bytes_per_second = 0;
  double latency_seconds = 0;
  bool on_sockets = false;
};

struct RunRecord {
  std::string name;  // its location
  Curve loss;        // by step, as are the next two
  Curve throughput;
  std::map<std::string, Curve> validation;
  Curve loss_by_time;

  int hosts = 1;
  bool crowded = false;
  std::optional<LinkRecord> link;               // the slowest between hosts
  std::map<std::string, std::string> platform;  // hardware and versions
  std::vector<std::string> warnings;

  std::optional<RunSummary> summary;  // once it has finished
  std::optional<std::int64_t> checkpoint_step;
  std::string failure;  // of its latest job
};

/// The run may still go on. Refuses a folder that holds no run, and a damaged file by name.
RunRecord read_run(const std::string& folder, bool with_curves = true);

}  // namespace windlass::report
