#pragma once

// What a sweep was asked to time, and the points that follow.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "launch/request.hpp"
#include "report/scaling.hpp"
#include "sync/sync_rule.hpp"

namespace windlass::sweep {

using Words = std::vector<std::string>;
using report::SweepPoint;

/// Another program that trains the same workload. docs/scaling.md says what it gets and must print.
struct Peer {
  std::string name;
  Words command;
};

/// A `train` command. The sweep takes over some of its options, and those are the defaults of its axes.
struct Workload {
  std::string name;
  Words arguments;         // all the others
  std::int64_t batch = 1;  // of one worker
  std::optional<std::int64_t> global_batch;
  std::optional<std::int64_t> steps;
  SyncOptions sync;
  int servers = 0;
  std::optional<int> threads;
  std::string device;  // empty for auto
  Words files;         // that define its net
  std::vector<Peer> peers;
};

struct SweepOptions {
  std::vector<Workload> workloads;
  std::string out;

  // The axes. An empty one has a default.
  std::vector<int> workers;
  std::vector<int> servers;
  std::vector<int> threads;
  std::vector<SyncMode> modes;
  Words devices;
  Words scalings;
  bool skip_crowded = false;

  int rounds = 3;
  double seconds = 10;  // of training in each trial, unless the workload has a number of steps
  double limit_seconds = 3600;

  Words launcher;  // which gets `-n RANKS COMMAND...`
  std::optional<int> ranks_per_node;
  bool as_slurm_jobs = false;
  launch::Request job;  // what all those jobs share
  std::optional<std::string> server_partition;

  Words own_command;       // this program and its arguments, for a job to run again
  std::string only_point;  // in such a job: the folder of its point
};

/// Whether the ranks run on this machine, where its cores bound the sweep.
bool is_local(const SweepOptions& options);

/// Whether a machine with so many cores has one for each of the point's threads.
bool fits(const SweepPoint& point, int cores);

/// Refuses what `train` or the launcher would.
std::vector<SweepPoint> plan_points(const SweepOptions& options, const Workload& workload);

/// The options of `train` that make it run at this point.
Words train_options(const Workload& workload, const SweepPoint& point, std::int64_t steps);

/// Makes the names distinct, and fit for files.
void settle_names(std::vector<Workload>& workloads);

}  // namespace windlass::sweep
