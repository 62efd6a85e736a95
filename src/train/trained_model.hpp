#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cluster/cluster.hpp"
#include "train/machine.hpp"
#include "train/options.hpp"
#include "train/predictor.hpp"
#include "train/scores.hpp"

namespace windlass {

/// A model of any kind with its trained values, as `test` and `predict` use it. All ranks are workers, and every call
/// is collective. One of the two methods is called, once.
class TrainedModel {
 public:
  virtual ~TrainedModel() = default;

  /// Visits every sample of the data once.
  virtual Scores score() = 0;

  /// `features` name the values to write; with none, the model's outputs. The result must not outlive this.
  virtual std::unique_ptr<Predictor> predictor(const std::vector<std::string>& features) = 0;
};

/// Collective. Picks the kind of model that the options, or the run that they name, stand for.
/// The cluster and the machine must outlive the result.
std::unique_ptr<TrainedModel> open_trained_model(const TestOptions& options, Cluster& cluster, const Machine& machine);

/// The same for a net.
std::unique_ptr<TrainedModel> open_trained_net(const TestOptions& options, Cluster& cluster, const Machine& machine);

}  // namespace windlass
