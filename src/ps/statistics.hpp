#pragma once

#include <cstdint>
#include <vector>

namespace windlass {

/// One rank's counts so far. Each event is counted on one rank only, so the sums over all ranks are the job's.
struct ExchangeStatistics {
  static constexpr std::int64_t kMostStaleness = 255;

  std::int64_t bytes_sent = 0;  // through MPI
  std::int64_t messages_sent = 0;
  std::int64_t bytes_shared = 0;  // read from or written to another rank of the host

  // On workers, of their own pushes. A push holds one batch for each of its local steps.
  std::int64_t pushes_applied = 0;
  std::int64_t pushes_discarded = 0;
  std::int64_t batches_applied = 0;
  std::int64_t batches_discarded = 0;

  /// Applied pushes, by the number of updates between their pull and themselves. kMostStaleness stands for more too.
  std::vector<std::int64_t> staleness;

  void count_applied(std::int64_t batches, std::int64_t updates_missed) {
    ++pushes_applied;
    batches_applied += batches;
    const auto bin = static_cast<std::size_t>(updates_missed < kMostStaleness ? updates_missed : kMostStaleness);
    if (bin >= staleness.size()) staleness.resize(bin + 1);
    ++staleness[bin];
  }
};

}  // namespace windlass
