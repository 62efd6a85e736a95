#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "cluster/cluster.hpp"
#include "sync/exchange.hpp"
#include "train/learner.hpp"
#include "train/machine.hpp"
#include "train/run_folder.hpp"
#include "train/run_settings.hpp"
#include "train/stopwatch.hpp"
#include "train/time_sheet.hpp"

namespace windlass {

/// What a run has before it knows its model. All of it outlives the trainee.
struct TrainingSite {
  const TrainOptions& options;
  Cluster& cluster;
  const Machine& machine;
  TimeSheet& time_sheet;
};

/// One rank's side of whatever is being trained: a net, the logistic model or a user's. Servers have one too.
/// Making it reads and checks the input, and may use collectives.
class Trainee {
 public:
  virtual ~Trainee() = default;

  /// Collective over all ranks. Makes the exchange, with the initial weights.
  virtual Exchange& connect() = 0;

  // The rest is for workers only.

  virtual Learner& learner() = 0;
  virtual const RunSettings& settings() const = 0;

  /// Names the run's folder when the user does not.
  virtual std::string name() const = 0;

  /// Says what is trained, on what.
  virtual void introduce(Progress& progress) const = 0;

  virtual std::vector<std::string> classes() const { return {}; }
  virtual std::int64_t chunks_read() const { return 0; }
  virtual std::optional<StepProfile> step_profile() const { return std::nullopt; }
  virtual bool syncs_batch_norm() const { return false; }
};

using TraineeMaker = std::function<std::unique_ptr<Trainee>(const TrainingSite&)>;

std::unique_ptr<Trainee> make_net_trainee(const TrainingSite& site);

/// What a worker knows of a run that has ended. A server knows only the folder and `stopped`.
struct TrainingOutcome {
  LoopResult loop;
  std::string folder;
  bool stopped = false;  // on every rank: early, with a checkpoint, and the same command continues the run
};

/// Collective over all ranks: the one set-up, loop and run folder. `conclude` runs last, while the trainee still lives.
void run_training(const TrainOptions& options, Cluster& cluster, const Stopwatch& since_start, const TraineeMaker& make,
                  const std::function<void(const TrainingOutcome&)>& conclude = {});

}  // namespace windlass
