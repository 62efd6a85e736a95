#pragma once

#include <functional>
#include <vector>

#include "cluster/group.hpp"
#include "train/logistic/batch_queue.hpp"
#include "train/scores.hpp"
#include "windlass/table.hpp"

namespace windlass {

using WeightReader = std::function<Future<float>(std::span<const Key>)>;

/// One worker's part of a pass over all rows: pieces of the text, in order, are dealt to the workers in turn.
class Pass {
 public:
  /// The text must outlive this.
  Pass(const SparseText& text, KeyedBatch::Labels labels, WeightReader weights, const Group& workers, int threads);

  std::int64_t rounds() const;

  /// Valid until the next call. It may have no rows.
  struct Piece {
    Range rows;
    std::span<const float> labels;
    std::span<const float> margins;
  };
  Piece next();

 private:
  Range rows_of(std::int64_t round) const;

  std::int64_t rows_;
  std::int64_t piece_rows_;
  const Group& workers_;
  WeightReader weights_;
  std::int64_t round_ = 0;
  std::vector<float> margins_;
  BatchQueue batches_;
};

/// Collective over the workers. Log loss, accuracy and, if there are rows of both classes, AUC.
Scores score_rows(const SparseText& text, const WeightReader& weights, const Group& workers, int threads);

/// Collective. The exact share of the pairs of a positive and a negative row, of any workers, in which the positive
/// scores higher. Ties count half. Both classes must have rows.
double area_under_curve(std::vector<float> positives, std::vector<float> negatives, const Group& workers);

}  // namespace windlass
