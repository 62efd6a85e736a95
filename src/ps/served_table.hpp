#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/saved_state.hpp"
#include "cluster/cluster.hpp"
#include "ps/phase_timer.hpp"
#include "ps/sequencer.hpp"
#include "ps/statistics.hpp"
#include "ps/table_settings.hpp"

namespace windlass {

/// A flat array of weights, sharded over the servers, that each worker pushes to and pulls from at its own pace.
/// docs/sync.md describes the protocol.
///
/// A worker's two arrays lie in its host's shared memory, and are touched by servers only while it waits in `exchange`.
/// A push stays with its worker until a server fetches it, so a server's memory does not depend on the workers.
class ServedTable {
 public:
  /// Collective over all ranks, with the same settings. `initialize` runs on worker 0.
  ServedTable(Cluster& cluster, const TableSettings& settings, const Pacing& pacing,
              const std::function<void(std::span<float>)>& initialize);
  ~ServedTable();
  ServedTable(const ServedTable&) = delete;
  ServedTable& operator=(const ServedTable&) = delete;

  /// A worker's own, which it may write between exchanges. Empty on a server.
  std::span<float> weights() const { return arrays_[self_].weights; }
  std::span<float> outbox() const { return arrays_[self_].outbox; }

  /// Pushes the outbox, and returns once `weights` holds one version of all shards and this worker may go on.
  Answer exchange(const Push& push);

  /// Collective over all ranks. A server serves here, until all workers have called it too. Pushes may follow.
  void serve_until_halt();

  /// After a halt.
  void save(StateWriter& state) const;

  /// Before the first push.
  void restore(const SavedState& state);

  PhaseTimer& timer() { return timer_; }
  const PhaseTimer& timer() const { return timer_; }
  const ExchangeStatistics& statistics() const { return statistics_; }

 private:
  class Server;

  struct Arrays {
    std::span<float> weights;
    std::span<float> outbox;
  };

  Range shard_of(int server) const;
  bool is_near(int rank) const;
  std::vector<Range> chunks_of(Range shard) const;

  template <typename T>
  void send(std::span<T> values, int rank, const char* what);
  template <typename T>
  void receive(std::span<T> values, int rank, const char* what);
  int wait_for_sender(const char* what);

  Cluster& cluster_;
  TableSettings settings_;
  Pacing pacing_;
  int self_;
  int servers_;
  std::vector<Arrays> arrays_;  // by rank; empty but for this host's workers
  std::span<float> shard_;      // on a server
  std::unique_ptr<Server> server_;
  PhaseTimer timer_;
  ExchangeStatistics statistics_;
};

}  // namespace windlass
