#include "ps/shard.hpp"

#include <utility>

#include "ps/shard_state.hpp"

namespace windlass {

Shard::Shard(const TableSettings& settings, std::span<float> weights)
    : settings_(settings), weights_(weights), scalars_(step_scalars(settings.optimizer, 0)) {}

void Shard::add_piece(Range range, std::vector<const float*> sources) {
  Pages sum(clips() && sources.size() > 1 ? range.size() * sizeof(float) : 0);
  pieces_.push_back(
      {.optimizer = Optimizer(settings_.optimizer.rule, settings_.segments, range, settings_.optimizer.own_rule),
       .sources = std::move(sources),
       .sum = std::move(sum)});
}

void Shard::begin_step(std::int64_t step) {
  for (const Piece& piece : pieces_) piece.optimizer.require_finite(step_);
  step_ = first_step_ + step;
  scalars_ = step_scalars(settings_.optimizer, step_);
  squared_norm_ = 0;
}

void Shard::save(StateWriter& state, std::span<const float> weights) const {
  for (const Piece& piece : pieces_) {
    const Range range = piece.optimizer.range();
    save_shard(state, settings_, piece.optimizer, weights.subspan(range.begin, range.size()));
  }
}

void Shard::save_pieces(StateWriter& state, const std::string& name, std::span<const float> arena) const {
  for (const Piece& piece : pieces_) {
    state.piece(name, std::ssize(arena), piece.optimizer.range(), StateWriter::fetch_from(arena, 0));
  }
}

void Shard::restore(const SavedState& state) {
  for (const Piece& piece : pieces_) restore_history(state, settings_, piece.optimizer);
  first_step_ = state.step();
  begin_step(0);
}

void Shard::reduce(std::size_t piece) {
  const auto& [optimizer, sources, sum] = pieces_[piece];
  sum_gradients(sources, sum.as<float>());
  const float* total = sum.size() > 0 ? sum.as<float>().data() : sources.front();
  squared_norm_ += windlass::squared_norm({total, static_cast<std::size_t>(optimizer.range().size())});
}

void Shard::clip(double squared_norm_of_all_shards) {
  scalars_.gradient_scale = clipping_scale(squared_norm_of_all_shards, *settings_.optimizer.clip_norm);
}

void Shard::apply(std::size_t piece, Range part) {
  auto& [optimizer, sources, sum] = pieces_[piece];
  if (sum.size() > 0) {
    sources_of_part_.assign(1, sum.as<float>().data());
  } else {
    sources_of_part_ = sources;
  }
  for (auto& source : sources_of_part_) source += part.begin - optimizer.range().begin;
  optimizer.apply(scalars_, part, weights_.data() + part.begin, sources_of_part_, step_);
  optimizer.require_finite(step_);
}

}  // namespace windlass
