#pragma once

#include "sync/exchange.hpp"

namespace windlass {

/// `make_exchange` for the rules that are not exact. All ranks give the same settings and rule.
std::unique_ptr<Exchange> make_relaxed_exchange(Cluster& cluster, const ExchangeSettings& settings,
                                                const std::function<void(std::span<float>)>& initialize,
                                                const SyncRule& rule);

}  // namespace windlass
