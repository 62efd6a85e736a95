#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace windlass {

/// When pushes are applied, and when their workers may go on.
struct Pacing {
  std::optional<int> pushes_per_round;  // without rounds, each push is applied as it comes
  std::optional<int> staleness;         // then: how many pushes a worker may be ahead of the slowest
  std::int64_t steps_per_push = 1;
};

/// A worker's word that its push is ready.
struct Push {
  std::int64_t batches = 0;  // none: the worker is leaving
  std::int64_t stop = 0;     // the step at which all are to rest
  double share = 0;          // its part of the global batch
  bool rest_early = false;   // brings the stop forward, to the end of the work that has been handed out
};

/// What a worker learns with its new weights.
struct Answer {
  static constexpr std::int64_t kDiscarded = -1;

  std::int64_t updates_missed = 0;  // by its push, or kDiscarded
  std::int64_t steps_done = 0;
  std::int64_t batches = 0;  // to put into its next push; none when all are at rest
};

/// One thing that every server does to its shard.
struct Order {
  enum class Kind : std::uint8_t {
    add,     // the worker's push to the open round
    apply,   // the round so far and the worker's push, times `scale`, as the update of `step`
    answer,  // the worker, with the weights as they are
    close,
  };

  Kind kind = Kind::close;
  int worker = 0;
  float scale = 1;
  std::int64_t step = 0;
  Answer answer;
};

/// Decides the fate of every push. Since all servers follow its orders in its order, all shards pass through the same
/// versions. Work is handed out with the answers, so exactly the steps up to a stop are done, by whoever is fastest.
class Sequencer {
 public:
  Sequencer(const Pacing& pacing, int workers, std::int64_t steps_done = 0)
      : pacing_(pacing),
        workers_(workers),
        steps_done_(steps_done),
        stop_(steps_done),
        batches_applied_(steps_done * workers) {}

  /// After the start or a rest, a worker's first push has `steps_per_push` batches, or as many as reach the stop.
  std::vector<Order> hear(int worker, const Push& push);

 private:
  struct Worker {
    std::int64_t version = 0;  // that it pulled last
    std::int64_t pushes = 0;
    std::int64_t batches_left = 0;        // of its equal part of the steps to the stop
    std::optional<std::int64_t> verdict;  // while it waits for an answer
    bool in_round = false;
  };

  void head_for(std::int64_t stop);
  void bring_stop_forward();
  void apply_alone(int worker, const Push& push);
  void join_round(int worker, const Push& push);
  void answer_whoever_may_go_on();
  std::int64_t next_batches(const Worker& worker, std::int64_t fewest_pushes) const;

  Pacing pacing_;
  std::vector<Worker> workers_;
  std::vector<Order> orders_;
  std::int64_t version_ = 0;  // counts updates
  std::int64_t steps_done_;
  std::int64_t stop_;
  bool at_rest_ = true;
  std::int64_t batches_applied_;  // without rounds
  std::int64_t batches_to_hand_out_ = 0;
  double round_share_ = 0;
  int leavers_ = 0;
};

}  // namespace windlass
