#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "formats/solver.hpp"
#include "train/evaluator.hpp"
#include "train/learner.hpp"
#include "train/options.hpp"

namespace windlass {

/// The test nets that a run validates with, and their data. The main one is the first that does not read the training
/// data. The others' outputs have their stages, or else their numbers, before their names.
class HeldOut {
 public:
  /// Collective over `host`. Binds the nets, after `model`'s training phase, which was opened with `training`.
  HeldOut(const TrainOptions& options, const Solver& solver, const Model& model, const DataOption& training,
          HostGroup& host);

  bool empty() const { return nets_.empty(); }

  /// Before `evaluate`. Both must outlive this.
  void compile(Backend& backend, const Group& workers, std::optional<std::int64_t> micro_batch);

  /// "10000 for validation", or why there are none.
  std::string description() const;

  /// Covers what would make workers disagree on their collectives.
  std::uint64_t fingerprint() const;

  /// Of the main net's data.
  std::uint64_t checksum() const;

  /// Collective over the workers. Only the main net is ever run on more than its `test_iter` batches.
  std::optional<Scores> evaluate(const Arenas& arenas, Validation validation);

 private:
  struct TestNet {
    std::unique_ptr<Model> model;
    std::string name;
    std::int64_t test_iter = 0;
    PhaseData data;
    std::optional<Evaluator> evaluator;

    std::int64_t periodic_samples() const;
  };

  std::list<TestNet> nets_;  // the main one first
  std::string left_out_;
};

}  // namespace windlass
