#pragma once

// What a sweep measured, and the figures and curves that follow from it.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/charts.hpp"

namespace windlass::report {

inline constexpr const char* kOurProgram = "Windlass";

/// One way of running one workload.
struct SweepPoint {
  std::string workload;  // fit for a file's name
  std::string scaling;   // weak or strong
  std::string device;    // cpu or cuda
  std::string sync;
  int workers = 1;
  int servers = 0;
  int threads = 1;
  std::int64_t global_batch = 1;

  /// The cores or GPUs that compute.
  int processors() const { return device == "cpu" ? workers * threads : workers; }

  /// Below the sweep's. Weak and strong scaling share their trials where their batches agree.
  std::string folder() const;

  bool operator==(const SweepPoint&) const = default;
};

/// One timed run.
struct Trial {
  double steady_rate = 0;  // samples a second
  double samples = 0;
  double seconds = 0;  // from launch to exit
  double early_loss = 0;
  double late_loss = 0;
  double peak_bytes = 0;  // of the largest rank; 0 if unknown

  double end_to_end_rate() const { return samples / seconds; }
};

/// All rounds of one program at one point.
struct Result {
  SweepPoint point;
  std::string program;
  std::vector<Trial> trials;
  std::string failure;
  int hosts = 1;
  bool crowded = false;  // more threads than cores
  double epoch_samples = 0;

  bool is_on_curves() const { return !trials.empty() && !crowded; }

  /// Medians, of a result that has trials.
  double steady_rate() const;
  double end_to_end_rate() const;
  double peak_bytes() const;

  /// The range of the steady rates, as a share of their median.
  double spread() const;

  /// What all the trials cost, and what an epoch would at the steady rate.
  double node_hours() const;
  double node_hours_per_epoch() const;

  /// Whatever a reader must know before using its figures.
  std::string note() const;
};

struct SweepRecord {
  std::string name;
  std::map<std::string, std::string> platform;  // hardware and versions
  std::map<std::string, std::string> commands;  // by workload
  std::vector<Result> results;

  /// For a result on the curves: the same program's smallest point of that workload, scaling and device.
  const Result& baseline_of(const Result& result) const;

  /// Against that. Nothing off the curves.
  std::optional<double> speedup(const Result& result) const;
  std::optional<double> efficiency(const Result& result) const;

  /// For a result of ours: its steady rate over that of the fastest peer at the same point.
  std::optional<double> against_peers(const Result& result) const;
};

/// The curves of one workload, scaling and device.
struct ScalingCharts {
  std::string name;  // fit for a file's name
  std::string heading;
  std::map<std::string, LineChart> charts;  // rate, speedup and efficiency
};

std::vector<ScalingCharts> scaling_charts(const SweepRecord& sweep);

/// A row for each result, for people. The first kTextColumns hold words.
TextRows results_table(const SweepRecord& sweep);
inline constexpr std::size_t kTextColumns = 4;

/// A line for each result that has a note.
std::vector<std::string> result_notes(const SweepRecord& sweep);

}  // namespace windlass::report
