#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/shape.hpp"

namespace windlass {

/// The predictions for some samples that follow one another.
struct PredictedRows {
  std::int64_t count = 0;
  std::vector<std::string> ids;             // one for each row
  std::vector<std::vector<float>> columns;  // each is row-major [count, ...]
};

/// One worker's part in `predict`, for any kind of model. The samples are cut, in order, into pieces of any bounded
/// size, which are dealt to the workers in turn: call t on worker w of W gives piece tW + w.
class Predictor {
 public:
  virtual ~Predictor() = default;

  /// What follows each sample's id: `label`, if the data has labels, and then the model's values. All are f32, and
  /// their names differ. The same on every worker.
  virtual const std::vector<Field>& columns() const = 0;

  /// Over all workers.
  virtual std::int64_t samples() const = 0;

  /// How often every worker calls `next`, which may therefore be collective over the workers.
  virtual std::int64_t rounds() const = 0;

  /// Replaces `rows`, which has an array for each column, with this worker's next piece. That may be empty.
  virtual void next(PredictedRows& rows) = 0;
};

}  // namespace windlass
