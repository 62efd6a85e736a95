#pragma once

// What the user asked for, unchanged. An empty value leaves the choice to the solver, the net or a default.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "checkpoint/position.hpp"
#include "cluster/cluster.hpp"
#include "data/dataset.hpp"
#include "data/sample_order.hpp"
#include "formats/objective.hpp"
#include "optim/settings.hpp"
#include "sync/sync_rule.hpp"
#include "windlass/sparse_rows.hpp"

namespace windlass {

enum class Device : std::uint8_t { automatic, cpu, cuda };
enum class Switch : std::uint8_t { automatic, on, off };

/// How often something happens during a run. By default, never.
struct Interval {
  std::int64_t steps = 0;
  bool each_epoch = false;
};

/// Makes one worker a straggler, for tests and benchmarks.
struct SlowWorker {
  int index = 0;
  double factor = 1;
};

struct CheckpointOptions {
  Interval every;
  double every_seconds = 600;  // 0 for never
  int keep = 3;                // 0 turns checkpoints off
  std::optional<int> patience;
  std::optional<double> max_seconds;
  std::string snapshot;  // what a new run starts from: a .solverstate, a checkpoint or another run
};

struct NetOptions {
  std::string solver;
  std::string net;
  std::vector<std::string> data;
  std::optional<std::int64_t> batch;
  ImageOptions images;
  RowFormat format = RowFormat::automatic;
  Objective objective;
};

struct MachineOptions {
  Device device = Device::automatic;
  std::optional<Precision> precision;
  std::optional<int> threads;
  double timeout_seconds = kDefaultTimeout.count();
  bool quiet = false;
};

struct TestOptions : NetOptions {
  std::vector<std::string> weights;
  MachineOptions machine;
  std::string run;  // a run's folder or a checkpoint, which supplies what the other options leave open
};

enum class PredictionFormat : std::uint8_t { hdf5, json_lines, csv };

struct PredictOptions : TestOptions {
  std::vector<std::string> features;
  std::string out;
  std::optional<PredictionFormat> out_format;
};

struct TrainOptions : NetOptions {
  std::vector<std::string> weights;
  std::vector<std::string> val;
  std::optional<std::int64_t> iters;
  std::optional<double> epochs;
  std::optional<std::uint64_t> seed;
  std::optional<std::int64_t> global_batch;
  std::optional<std::int64_t> micro_batch;
  std::optional<UpdateRule> optimizer;
  bool ftrl = false;  // an optimizer too, but like the next two for the logistic model only
  std::optional<float> l1;
  std::optional<float> l2;
  std::optional<double> lr;
  std::optional<float> momentum;
  std::optional<float> weight_decay;
  std::optional<float> clip_norm;
  bool decoupled_decay = false;  // adamw is adam with this
  std::optional<float> beta2;
  std::optional<float> epsilon;
  std::optional<RateSchedule> schedule;  // but for its rate and lengths
  std::int64_t warmup = 0;
  std::optional<Interval> val_every;
  bool no_val = false;
  std::optional<std::int64_t> log_every;
  int servers = 0;
  SyncOptions sync;
  Switch sync_batchnorm = Switch::automatic;
  bool bf16_wire = false;
  bool factors = true;
  std::optional<SlowWorker> slow_worker;
  bool trace = false;
  Sharding sharding = Sharding::shuffle;
  std::int64_t cache_mib = ReaderOptions{}.cache_bytes >> 20;
  MachineOptions machine;
  std::string out;
  CheckpointOptions checkpoints;
  std::optional<RunPosition> resumed;  // not the user's: the job fills it in from the checkpoint that it finds
};

}  // namespace windlass
