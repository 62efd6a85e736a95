#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/gradient_sink.hpp"
#include "ps/host_counters.hpp"
#include "ps/routes.hpp"
#include "ps/shard.hpp"

namespace windlass {

/// Weight matrices that every host updates for itself, from all workers' factors, because those are smaller than the
/// gradient. Each worker sends its factors to one worker of each other host, which adds them to its host's collection.
/// Once that is complete, each of the host's workers updates some rows of the matrix.
class FactorTable {
 public:
  /// Both are row-major, with a row per sample.
  struct Factors {
    std::span<float> left;
    std::span<float> right;
  };

  /// Computes `rows_to_update` of a matrix's gradient from the global batch's factors, and gives them to the sink.
  using Multiply = std::function<void(std::size_t matrix, const Factors& all, GradientSink& sink)>;

  /// Collective over all ranks, which must all be workers. Takes its slots from `slots`.
  FactorTable(Cluster& cluster, const TableSettings& settings, std::span<float> weights, SlotAllocator& slots);

  /// Where this worker writes its samples' factors in each step.
  Factors own_factors(std::size_t matrix) const { return rows_of(matrix, cluster_.self().index); }
  Range rows_to_update(std::size_t matrix) const;
  void set_multiply(Multiply multiply) { multiply_ = std::move(multiply); }

  // A step, as DenseTable drives it. `post` sends the factors of the matrices at or after `from`, the last first.
  // Nothing is updated until backward has ended, since the products run on the same back end.
  void post(std::int64_t from, const std::function<void(const float*, const Slot&)>& send);
  void end_backward() { backward_ended_ = true; }
  bool can_receive(const Mailboxes& mailboxes) const;
  void receive(const Mailboxes& mailboxes);
  bool can_update() const;
  void update(const std::function<void()>& meanwhile);  // which it calls now and then, on this thread
  bool done() const;
  void next_step();

  const Shard& replica() const { return replica_; }
  void restore(const SavedState& state) { replica_.restore(state); }

 private:
  /// A sender may be one step ahead of the receiver, but not two, so even and odd steps have slots of their own.
  struct Delivery {
    std::size_t matrix;
    int worker;
    std::array<Slot, 2> left;
    std::array<Slot, 2> right;
  };

  Factors rows_of(std::size_t matrix, int worker) const;

  Cluster& cluster_;
  std::vector<FactoredMatrix> matrices_;
  std::int64_t global_batch_;
  std::vector<Factors> collected_;  // shared by the host
  HostCounters contributions_;      // by matrix: workers whose factors are in the collection
  HostCounters finishers_;          // workers that have updated all their rows
  std::vector<Delivery> outgoing_;
  std::vector<Delivery> incoming_;
  Shard replica_;
  Multiply multiply_;
  std::int64_t step_ = 0;
  bool backward_ended_ = false;
  std::size_t posted_ = 0;  // matrices
  std::size_t sent_ = 0;    // deliveries
  std::size_t received_ = 0;
  std::size_t updated_ = 0;
};

}  // namespace windlass
