#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/pages.hpp"
#include "optim/optimizer.hpp"
#include "ps/table_settings.hpp"

namespace windlass {

/// The pieces of the weights that one rank updates, and the arithmetic of a step on them.
///
/// Without clipping, `apply` sums and updates in one pass. With it, `reduce` every piece, add up all shards'
/// `squared_norm`, `clip`, and only then `apply`.
class Shard {
 public:
  Shard(const TableSettings& settings, std::span<float> weights);

  /// Each of `sources` points at a gradient of `range.begin`.
  void add_piece(Range range, std::vector<const float*> sources);

  /// Counts from the start of this job. It first throws NotFinite if the last step has made a weight so, as `apply`
  /// does at once.
  void begin_step(std::int64_t step);

  /// The run's step, from 0.
  std::int64_t step() const { return step_; }

  /// The pieces' history, with their values in `weights`, which is a whole arena.
  void save(StateWriter& state, std::span<const float> weights) const;

  /// Only the pieces of `arena`, under another name.
  void save_pieces(StateWriter& state, const std::string& name, std::span<const float> arena) const;

  /// Takes the history and the step, and leaves the weights to the caller.
  void restore(const SavedState& state);

  bool clips() const { return settings_.optimizer.clip_norm.has_value(); }
  void reduce(std::size_t piece);
  double squared_norm() const { return squared_norm_; }
  void clip(double squared_norm_of_all_shards);

  void apply(std::size_t piece) { apply(piece, range_of(piece)); }
  void apply(std::size_t piece, Range part);

  /// Applies a complete gradient of `part` in place of the piece's sources. Calls on disjoint parts may run at once.
  void apply_given(std::size_t piece, Range part, const float* gradient) {
    pieces_[piece].optimizer.apply(scalars_, part, weights_.data() + part.begin, {&gradient, 1});
  }

  /// The weights and their histories, from `offset` on.
  std::array<const float*, 3> arrays_from(std::size_t piece, std::int64_t offset) const {
    const auto [first, second] = pieces_[piece].optimizer.histories_from(offset);
    return {weights_.data() + offset, first, second};
  }

  Range range_of(std::size_t piece) const { return pieces_[piece].optimizer.range(); }

 private:
  struct Piece {
    Optimizer optimizer;
    std::vector<const float*> sources;
    Pages sum;  // only when clipping several sources
  };

  TableSettings settings_;
  std::span<float> weights_;
  std::vector<Piece> pieces_;
  std::int64_t first_step_ = 0;
  std::int64_t step_ = 0;
  StepScalars scalars_;
  double squared_norm_ = 0;
  std::vector<const float*> sources_of_part_;
};

}  // namespace windlass
