#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "sync/exchange.hpp"

namespace windlass::scenarios {

/// What a worker saw of one of its pushes.
struct SeenPush {
  static constexpr std::int64_t kWeights = 150;

  std::array<float, kWeights> pulled{};  // the weights that it started from
  std::int64_t stop = 0;
  std::int64_t first_batch = 0;  // of this worker's
  std::int64_t batches = 0;
  std::int64_t missed = 0;  // updates; negative if it was discarded
};

double share_of_worker(const SyncRule& rule, int workers, int worker);

/// The mean over a worker's samples. It depends on the weight, so that a wrong read shows in the result.
double mean_gradient(int worker, std::int64_t batch, std::int64_t index, double weight);

/// Plays the rule of docs/sync.md through in sequence, in the order that the workers saw. Throws unless each pull was
/// one whole version within the rule's bound, each push counted once or not at all, and `steps` steps gave `result`.
void check_against_rule(const ExchangeSettings& settings, const SyncRule& rule,
                        const std::vector<std::vector<SeenPush>>& by_worker, std::int64_t steps,
                        std::span<const float> result);

}  // namespace windlass::scenarios
