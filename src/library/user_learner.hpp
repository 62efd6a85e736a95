#pragma once

#include <string>
#include <vector>

#include "data/schedule.hpp"
#include "library/embeddings.hpp"
#include "train/trainee.hpp"
#include "windlass/training.hpp"

namespace windlass {

/// A user's model on one worker.
class UserLearner final : public Learner {
 public:
  /// Collective over the workers. Refuses a model that is incomplete, or that differs between them.
  UserLearner(Job& job, const UserModel& model, const OwnRule* own_rule, const TrainingSite& site);

  const RunSettings& settings() const { return settings_; }
  Embeddings& embeddings() { return embeddings_; }
  void connect(Exchange& exchange) { exchange_ = &exchange; }
  std::span<const float> weights() const { return exchange_->weights().first(model_.weights); }

  void compute_gradients() override;
  std::span<const double> take_losses(bool /*all*/) override { return {&loss_, 1}; }
  void reconcile() override;
  std::optional<Scores> validate(Validation validation) override;

  std::optional<std::string> serialize() const override { return std::nullopt; }
  std::string file_name() const override { return "model"; }
  bool writes_own_model() const override { return true; }
  void write_model(const std::string& location) const override;

  std::vector<Setting> definition() const override;
  void restore(const SavedState& /*state*/, std::int64_t next_batch) override { next_batch_ = next_batch; }

 private:
  Minibatch minibatch(std::span<float> gradient);
  NamedValues validate_own_part();

  Job& job_;
  const UserModel& model_;
  TimeSheet& time_sheet_;
  RunSettings settings_;
  Schedule schedule_;
  Embeddings embeddings_;
  Exchange* exchange_ = nullptr;
  std::int64_t next_batch_ = 0;
  std::vector<std::int64_t> samples_;
  double loss_ = 0;
  bool was_at_rest_ = false;
};

}  // namespace windlass
