#pragma once

#include <string>
#include <vector>

#include "formats/solver.hpp"
#include "train/learner.hpp"
#include "train/options.hpp"

namespace windlass {

/// Converts between a net's state and Caffe's snapshots. The model must be bound, and outlive this.
class CaffeSnapshots {
 public:
  CaffeSnapshots(const Model& model, const TrainOptions& options, const Solver& solver, OptimizerSettings optimizer);

  /// Writes PREFIX_iter_STEP.caffemodel and .solverstate, if the solver has a prefix. Other contents under those names
  /// are first moved to `run`/replaced. A failure is only a warning, since the checkpoint has all of it.
  void write(const SavedState& state, std::string_view caffemodel, const std::string& run) const;

  bool has_prefix() const { return !prefix_.empty(); }

  /// Its weights are those of --weights, or else of the file that it names.
  ForeignState read(const std::string& location) const;

 private:
  std::vector<Parameter> learnable() const;
  std::vector<std::string> history_names() const;

  const Model& model_;
  OptimizerSettings optimizer_;
  std::string prefix_;
  bool as_hdf5_;
  std::vector<std::string> weights_;
};

}  // namespace windlass
