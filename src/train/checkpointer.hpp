#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/part.hpp"
#include "cluster/cluster.hpp"
#include "cluster/failure.hpp"
#include "sync/exchange.hpp"
#include "train/learner.hpp"
#include "train/run_folder.hpp"
#include "train/staging_room.hpp"
#include "train/stopwatch.hpp"

namespace windlass {

/// What follows a checkpoint.
enum class Then : std::uint8_t { go_on, stop, finish };

/// One rank's share in a run's checkpoints. Training pauses only for each rank to copy what it owns; threads of their
/// own write the parts and publish them. A checkpoint that cannot be written gets a warning, and costs no earlier one.
class Checkpointer {
 public:
  struct Setup {
    Cluster& cluster;
    Exchange& exchange;
    Learner* learner;  // null on a server
    std::string location;
    int keep = 1;
    std::optional<std::int64_t> saved_step;  // of the folder's checkpoint that the job starts from

    // On the first worker.
    const RunFolder* folder = nullptr;
    std::vector<Setting> definition;
    std::optional<double> first_after_seconds;  // roughly; nothing if the end comes first
  };

  /// Collective over all ranks. Refuses a disk that has no room for a checkpoint.
  explicit Checkpointer(Setup setup);
  ~Checkpointer();
  Checkpointer(const Checkpointer&) = delete;
  Checkpointer& operator=(const Checkpointer&) = delete;

  /// Collective over the workers, at rest, while the servers `serve`. Unless the run goes on, it returns only once the
  /// checkpoint is published. `position.next_batches` has this worker's alone. A `snapshot` is exported as well.
  void take(RunPosition position, Then then, bool snapshot);

  /// A server's part in the run. Returns how that ended.
  Then serve();

  // The rest is for the first worker.

  /// Whether the last checkpoint began so long ago, and is out of the way.
  bool is_older_than(double seconds) const;

  /// A cautious guess.
  double seconds_to_save() const { return seconds_to_save_; }

  /// A line for people, once for each checkpoint that has been published.
  std::optional<std::string> take_news();

 private:
  using Clock = std::chrono::steady_clock;

  struct Order {
    std::int64_t step = 0;
    Then then = Then::go_on;
  };

  const Group& everyone() const { return setup_.cluster.everyone(); }
  Part describe_state() const;
  void require_room(double bytes) const;
  Order meet(Order order);
  void begin(const Order& order, RunPosition position, bool snapshot);
  std::optional<Failure> settle();
  void publish_when_complete(Manifest manifest, const std::vector<int>& owners, bool snapshot);
  void remove_others_than_kept(std::int64_t newest);

  Setup setup_;
  std::optional<std::int64_t> saved_step_;
  std::optional<std::int64_t> pending_step_;
  std::vector<std::int64_t> kept_;  // newest first; the publisher's while it runs
  Stopwatch since_last_;
  std::atomic<double> seconds_to_save_ = 0;
  std::atomic<std::int64_t> news_ = -1;
  std::atomic<Clock::time_point> give_up_at_;  // on the other ranks' receipts
  StagingRoom room_;
  std::future<std::optional<Failure>> writer_;
  std::future<std::optional<Failure>> publisher_;
};

}  // namespace windlass
