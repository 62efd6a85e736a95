#pragma once

#include <memory>
#include <span>
#include <vector>

#include "optim/sparse_rule.hpp"
#include "ps/table_service.hpp"
#include "windlass/table.hpp"

namespace windlass {

/// What a worker sends for one or more steps: for each of some distinct keys, a rule's input or a change of its row.
struct SparsePush {
  std::span<const Key> keys;
  std::span<const float> values;
};

/// A linear model on the shards: a sparse table of a SparseRule's rows.
class SparseWeights {
 public:
  /// Collective as making a table is. With `takes_changes`, pushes are changes of rows, from local steps.
  SparseWeights(TableService& service, const SparseRule& rule, bool takes_changes, bool repeatable);

  Future<float> read(std::span<const Key> keys, std::int64_t steps_done) const;

  /// Takes a step with one push.
  void apply(SparsePush push, std::int64_t step);

  /// Or with the sum of several, times `factor`.
  void add_to_round(SparsePush push);
  void apply_round(float factor, std::int64_t step);

  const SparseRule& rule() const { return rule_; }
  const Table<float>& rows() const { return rows_; }

  /// How an owner treats pushes.
  struct Treatment;

 private:
  Treatment treatment(float factor, std::int64_t step) const;

  SparseRule rule_;
  bool takes_changes_;
  Table<float> rows_;
  Table<float> round_;
};

/// A worker's private copy of the rows that it has met since its last push.
class LocalRows {
 public:
  /// `share` is the worker's part of the global batch. In its own steps, its samples stand for all.
  LocalRows(const SparseWeights& shared, float share);

  /// Fetches the rows that it lacks.
  std::vector<float> read(std::span<const Key> keys, std::int64_t steps_done);

  /// For keys that have been read.
  void apply(SparsePush gradients, std::int64_t step);

  /// Forgets all rows, and returns their changes times its share. Valid until the next call.
  SparsePush take_changes();

 private:
  /// Calls `visit(index of the key, its row or null)`.
  template <typename Visitor>
  void each_row(std::span<const Key> keys, bool storing, const Visitor& visit);

  const SparseWeights& shared_;
  SparseRule rule_;
  float share_;
  std::int64_t first_step_ = 0;  // since its last push
  std::unique_ptr<RowStore> rows_;
  std::vector<Key> keys_;       // in the order in which they were met
  std::vector<float> fetched_;  // their rows at that time
  Entries<float> changes_;
};

}  // namespace windlass
