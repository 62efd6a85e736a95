#pragma once

#include "ps/sequencer.hpp"
#include "sync/exchange.hpp"

namespace windlass {

/// `make_exchange` for the rules that are not exact. All ranks give the same settings and rule.
std::unique_ptr<Exchange> make_relaxed_exchange(Cluster& cluster, const ExchangeSettings& settings,
                                                const std::function<void(std::span<float>)>& initialize,
                                                const SyncRule& rule);

/// This worker's part of the global batch.
double share_of_batch(const Cluster& cluster, const SyncRule& rule);

// For rules without lockstep.
Pacing pacing_of(const SyncRule& rule, int workers);
void require_samples_for_all(const Cluster& cluster, const SyncRule& rule);

}  // namespace windlass
