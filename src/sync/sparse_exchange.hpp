#pragma once

#include <functional>
#include <optional>

#include "ps/pacer.hpp"
#include "sync/exchange.hpp"
#include "sync/sparse_weights.hpp"

namespace windlass {

/// What a checkpoint calls the rows of a sparse model, and the numbers that turn them into weights.
inline constexpr const char* kSparseRowsName = "sparse_rows";
inline constexpr const char* kSparseRuleName = "sparse_rule";

SparseRule read_sparse_rule(const SavedState& state);

/// The exchange of a sparse linear model, under any SyncRule without an outer step. It has no arenas: a step is
/// `pull`, `offer` and `finish_step`.
class SparseExchange final : public Exchange {
 public:
  /// Collective over all ranks, which give the same rules.
  SparseExchange(Cluster& cluster, const SparseRule& rule, const SyncRule& sync);

  /// The weights of some distinct keys, as this worker's next step sees them. While it waits it calls `meanwhile`,
  /// until that finds nothing to do.
  std::vector<float> pull(std::span<const Key> keys, const std::function<bool()>& meanwhile);

  /// The step's inputs to the rule, for the keys of the last pull. They must last until `finish_step` has returned.
  void offer(SparsePush gradients) { gradients_ = gradients; }

  /// Collective over the workers, at rest. All pushes have then reached `model`.
  void settle();
  SparseWeights& model() { return model_; }

  std::span<float> weights() override { return {}; }
  std::span<float> gradients() override { return {}; }
  void gradients_finished(std::int64_t /*from*/) override {}

  void rest_at(std::int64_t step) override;
  bool can_rest_early() const override { return pacer_.has_value(); }
  void rest_early() override { rest_early_ = true; }
  bool is_resting() const override { return answer_.batches == 0; }
  void halt() override;
  void save(StateWriter& state) override;
  void finish() override;

  std::map<std::string, double> seconds() const override;
  void observe(const PhaseTimer::Observer& observer) override { timer_.observe(observer); }
  ExchangeStatistics statistics() const override;

 private:
  std::int64_t end_step() override;
  void read_state(const SavedState& state) override;
  void push_in_lockstep(SparsePush push);
  void push_when_paced(SparsePush push);

  /// Between pushes, a worker takes the others to be as fast as itself.
  std::int64_t own_step() const { return std::min(answer_.steps_done + pending_, stop_ - 1); }

  Cluster& cluster_;
  SyncRule sync_;
  double share_;
  mutable TableService service_;
  SparseWeights model_;
  std::optional<LocalRows> local_;  // with local steps
  std::optional<Pacer> pacer_;      // without lockstep
  std::vector<float> saved_rule_;
  SparsePush gradients_;
  std::int64_t pending_ = 0;  // steps since the last push
  std::int64_t stop_ = 0;
  bool rest_early_ = false;
  Answer answer_;
  PhaseTimer timer_;
  ExchangeStatistics statistics_;
};

}  // namespace windlass
