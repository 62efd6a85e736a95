#pragma once

#include <cstdint>

#include "cluster/group.hpp"
#include "train/net_runner.hpp"
#include "train/scores.hpp"

namespace windlass {

/// Scores a model's test phase over all workers. They take turns at the same batches that one worker alone would run,
/// so the result does not depend on their number. All that it is given must outlive it.
class Evaluator {
 public:
  Evaluator(const Model& model, const PhaseData& data, Backend& backend, std::int64_t batch, const Group& workers);

  std::int64_t size() const { return data_->size(); }

  /// Collective. Visits each of the first `samples` samples once.
  Scores evaluate(const Arenas& arenas, std::int64_t samples);

 private:
  NetRunner runner_;
  const Dataset* data_;
  std::int64_t batch_;
  const Group* workers_;
};

}  // namespace windlass
