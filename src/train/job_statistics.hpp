#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/cluster.hpp"
#include "sync/exchange.hpp"
#include "train/time_sheet.hpp"

namespace windlass {

inline constexpr std::array<std::string_view, 10> kPhases{"setup", "input", "gradients", "local_update", "update",
                                                          "push",  "pull",  "waiting",   "validation",   "saving"};

/// What a rank did in a run.
struct RankStatistics {
  std::array<double, kPhases.size()> seconds{};
  double batches = 0;  // that it computed
  double epochs = 0;   // passes over its part of the data
  double chunks_read = 0;
  double samples_applied = 0;
  double samples_discarded = 0;
  double pushes_applied = 0;
  double pushes_discarded = 0;
  double bytes_sent = 0;
  double messages_sent = 0;
  double bytes_shared = 0;
  double peak_bytes = 0;  // resident

  double seconds_in(std::string_view phase) const;

  /// Of its own work, without the exchange's.
  double seconds_per_batch() const;
};

/// What the exchange does not know of a rank. On a server, only the set-up counts.
struct RankWork {
  double setup_seconds = 0;
  std::int64_t share = 0;  // samples in each of its batches
  std::int64_t batches = 0;
  double epochs = 0;
  std::int64_t chunks_read = 0;
};

struct JobStatistics {
  JobLayout layout;
  std::vector<RankStatistics> ranks;
  std::vector<std::int64_t> staleness;  // applied pushes, by the number of updates that they missed

  std::int64_t total(double RankStatistics::* count) const;

  /// The time of each rank of a role.
  std::vector<double> seconds_in(std::string_view phase, Role role) const;

  /// The worker that takes longest over a batch.
  int slowest_rank() const;
};

/// Collective over all ranks, once the exchange has finished.
JobStatistics gather_statistics(const Cluster& cluster, const Exchange& exchange, const TimeSheet& time_sheet,
                                const RankWork& work);

/// Lines for people, without the last one's end.
std::string closing_table(const JobStatistics& job);

}  // namespace windlass
