#pragma once

#include <cstdint>
#include <string>

#include "train/loop.hpp"

namespace windlass {

/// Writes a run's final model, and the one that has validated best. Each call is collective over the workers, and needs
/// a reconciled learner.
class ModelKeeper {
 public:
  ModelKeeper(const RunSettings& settings, const LoopParts& parts);

  void save_final(std::int64_t step) const;

  /// Keeps the model if it has the lowest loss so far or, in a net that reports none, the highest accuracy.
  /// Returns whether --patience has run out.
  bool consider(std::int64_t step, const Scores& scores, Validation validation) const;

 private:
  void write(std::int64_t step, const std::string& location) const;
  bool is_out_of_patience(std::int64_t best_step, std::int64_t step) const;

  const RunSettings& settings_;
  const LoopParts& parts_;
  std::string validation_data_;
};

}  // namespace windlass
