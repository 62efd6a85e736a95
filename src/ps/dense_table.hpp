#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "cluster/cluster.hpp"
#include "cluster/mailboxes.hpp"
#include "ps/factor_table.hpp"
#include "ps/host_counters.hpp"
#include "ps/phase_timer.hpp"
#include "ps/routes.hpp"
#include "ps/shard.hpp"
#include "ps/statistics.hpp"

namespace windlass {

/// A flat array of weights, sharded over its owners and updated in lockstep from every worker's gradients.
/// docs/sync.md describes the protocol.
///
/// Nothing is double-buffered, because the order of events already protects each buffer: a piece's weights change only
/// after every worker has posted its bucket, and no worker starts another step before all pieces have reached its host.
class DenseTable {
 public:
  /// Collective over all ranks, with the same settings. `initialize` runs on worker 0.
  DenseTable(Cluster& cluster, const TableSettings& settings, const std::function<void(std::span<float>)>& initialize);

  std::span<float> weights() const { return weights_; }
  std::span<float> gradients() const { return gradients_; }
  const PhaseTimer& timer() const { return timer_; }
  PhaseTimer& timer() { return timer_; }
  FactorTable* factors() { return factors_ ? &*factors_ : nullptr; }

  /// What this rank has sent to other hosts.
  std::int64_t bytes_sent() const { return bytes_sent_; }
  std::int64_t messages_sent() const { return messages_sent_; }

  /// Fills in those, and the bytes of gradients that it has read from other workers of its host.
  void count_traffic(ExchangeStatistics& counts) const;

  /// Posts this worker's buckets that start at or after `from`, and does any work that is ready. Never waits.
  void push(std::int64_t from);

  /// Posts the rest, and works and waits until the host has the step's weights.
  void pull();

  /// Collective over all ranks. A server does its steps here, until all workers have called it too.
  void serve_and_close();

  /// The same, after which all may take more steps once they have met again.
  void serve_until_halt();

  /// After a halt.
  void save(StateWriter& state) const;

  /// Collective over all ranks, before the first step.
  void restore(const SavedState& state);

 private:
  /// How far each of this rank's duties has got in this step. Each goes through its list in order.
  struct Progress {
    std::size_t posted = 0;     // buckets
    std::size_t relayed = 0;    // gradients to other hosts
    std::size_t collected = 0;  // owned pieces
    std::size_t updated = 0;
    std::size_t received = 0;  // weights from other hosts
  };

  void spread_initial_weights(const std::function<void(std::span<float>)>& initialize);
  std::vector<const float*> host_gradients(Range range) const;

  bool can_relay() const;
  bool can_collect() const;
  bool can_receive() const;
  bool can_receive_factors() const { return factors_ && factors_->can_receive(*mailboxes_); }
  bool can_update_factored() const { return factors_ && factors_->can_update(); }
  bool can_work() const {
    return can_relay() || can_collect() || can_receive() || can_receive_factors() || can_update_factored();
  }
  bool must_clip() const;

  void do_ready_work();
  bool do_one_short_task();
  void relay();
  void collect();
  void clip_and_update();
  void update();
  void apply_naming_faults(std::size_t bucket);
  void receive();

  void send(const float* payload, const Slot& to);
  void work_until(const std::function<bool()>& done, std::string_view what);
  void next_step();
  void serve_until_all(std::string_view what);

  Cluster& cluster_;
  std::vector<Bucket> buckets_;
  SlotAllocator slots_;
  Routes routes_;
  bool bf16_;
  std::span<float> weights_;
  std::span<float> gradients_;
  std::vector<const float*> gradients_by_host_worker_;
  HostCounters posts_;     // by bucket: workers that have finished it
  HostCounters arrivals_;  // pieces whose new weights are in place
  std::optional<FactorTable> factors_;
  std::optional<Mailboxes> mailboxes_;
  std::vector<std::vector<const float*>> relay_sources_;
  // When this owner's wire is bf16. Both are laid out like the arena, and only its own pieces are ever touched.
  Pages exact_weights_;
  Pages remote_gradients_;
  Shard shard_;
  std::int64_t step_ = 0;
  Progress progress_;
  PhaseTimer timer_;
  std::int64_t bytes_sent_ = 0;
  std::int64_t messages_sent_ = 0;
  bool has_mail_to_start_ = false;
  bool spins_;
};

}  // namespace windlass
