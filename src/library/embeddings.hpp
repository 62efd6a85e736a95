#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "train/run_settings.hpp"
#include "windlass/training.hpp"

namespace windlass {

/// One worker's side of a user's embedding tables. A stored row is its weights and then their histories.
///
/// In lockstep the workers sum their gradients in a second table, and the owners take one step on the sum. Otherwise
/// each worker's gradients make a step of their own as they arrive, and the dense exchange alone sets the pace.
class Embeddings {
 public:
  /// Collective over the workers.
  Embeddings(Job& job, std::span<const EmbeddingTable> tables, const RunSettings& run);

  bool empty() const { return tables_.empty(); }

  /// By which their owners know them.
  std::vector<std::uint64_t> numbers() const;

  /// Valid until `push` or `forget`.
  EmbeddingRows look_up(std::size_t table, std::span<const Key> keys);

  /// Ends a step: sends the gradients, which are sums over `samples`, of all rows looked up.
  void push(std::int64_t step, std::int64_t samples);
  void forget();

  /// For one worker, at rest. Writes each table's weights as a saved table of its name in `folder`.
  void save(const std::string& folder) const;

  /// Collective over the workers, and the last call. Moves the weights into tables without histories.
  std::vector<Table<float>> take_weights();

 private:
  struct Row {
    const float* weights = nullptr;
    float* gradient = nullptr;
  };

  /// The rows that one call was the first to ask for.
  struct Fetched {
    std::vector<Key> keys;
    std::vector<float> weights;
    std::vector<float> gradients;
  };

  struct Held {
    EmbeddingTable definition;
    Table<float> rows;
    std::optional<Table<float>> sums;
    std::unordered_map<Key, Row> known;
    std::deque<Fetched> fetched;
  };

  Job& job_;
  const RunSettings& run_;
  std::vector<Held> tables_;
};

/// While this lives, the rows that this process owns can be updated by a user's rule, which may be null.
class OwnRuleForRows {
 public:
  explicit OwnRuleForRows(const OwnRule* rule);
  ~OwnRuleForRows();
  OwnRuleForRows(const OwnRuleForRows&) = delete;
  OwnRuleForRows& operator=(const OwnRuleForRows&) = delete;
};

}  // namespace windlass
