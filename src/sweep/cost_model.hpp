#pragma once

// Predicts the time of a step on a layout that has not been run. docs/scaling.md says how, and how well.

#include <cstdint>
#include <string>

#include "checkpoint/step_profile.hpp"
#include "report/run_record.hpp"
#include "windlass/choices.hpp"

namespace windlass::sweep {

/// What one worker's step costs.
struct Costs {
  StepProfile step;
  double gradient_seconds = 0;  // for each sample
  double input_seconds = 0;     // likewise, of waiting
  double unevenness = 0;        // the deviation of a step's computation, over its mean
  double pass_seconds = 0;      // for a rank to read or write one weight
  bool on_gpu = false;
};

/// Refuses a run that has not finished, is not of a net, or does not give one rank's result.
Costs calibrate(const report::RunRecord& run);

/// Each host's link, in each direction.
using Network = report::LinkRecord;

/// Each server has a host to itself.
struct Arrangement {
  int workers = 1;
  int workers_per_host = 1;
  double batch = 1;  // of the mean worker
  SyncMode mode = SyncMode::allreduce;
  int servers = 0;
  int push_every = 1;  // above 1 only under allreduce
  bool is_strong_scaling = false;

  int worker_hosts() const { return (workers + workers_per_host - 1) / workers_per_host; }

  /// As `train` takes it.
  std::string options() const;
};

/// Of a run that `calibrate` takes.
Arrangement arrangement_of(const report::RunRecord& run);

/// The seconds of a step, by cause. Those of the network are what computation does not hide.
struct Prediction {
  double gradients = 0;
  double input = 0;
  double update = 0;  // with the products of factors
  double uneven_steps = 0;
  double bandwidth = 0;
  double latency = 0;
  double copying = 0;  // through sockets

  double seconds() const { return gradients + input + update + uneven_steps + bandwidth + latency + copying; }
};

Prediction predict(const Costs& costs, const Network& network, const Arrangement& arrangement);

}  // namespace windlass::sweep
