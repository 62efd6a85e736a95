#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "backend/cuda/executable.hpp"
#include "backend/cuda/resident_optimizer.hpp"

namespace windlass::cuda {

struct TrainingSettings {
  /// The training plan for a number of rows. Its feeds are the fields, the positions, then values for all rows alike.
  std::function<Plan(std::int64_t rows)> plan;
  std::size_t field_count = 0;
  std::vector<Range> micro_batches;  // of this worker's rows; none if it has no samples

  std::int64_t weight_count = 0;
  std::int64_t buffer_count = 0;
  std::vector<Segment> segments;
  OptimizerSettings optimizer;
};

/// Training whose weights, gradients and optimizer stay on the GPU. A step is one graph: the input's transform, forward
/// and backward for each micro-batch, the sum over workers, and the update. The host fills one of two pinned slots
/// while the GPU works from the other, and waits only when it is two steps ahead or asks for results.
class ResidentTraining {
 public:
  ResidentTraining(Gpu& gpu, TrainingSettings settings);

  /// Collective, before the first step. From then on gradients are summed over the members, and steps are collective.
  void join(const Communicator::Id& id, int index, int size);

  /// Before the first step. Makes room for a whole data set if that leaves plenty; `keep_samples` then fills it.
  bool reserve_samples(std::int64_t count);
  void keep_samples(std::size_t field, std::int64_t first, std::span<const std::byte> rows);

  /// Both wait for the steps so far, and skip an arena that is empty.
  void store(const Arenas& arenas);
  void fetch(const Arenas& arenas);

  /// Waits for the steps so far.
  ResidentOptimizer& idle_optimizer() {
    finish_steps();
    return *optimizer_;
  }

  /// Queues a step. `feeds` cover all of this worker's rows, and are free again on return. With a kept data set, the
  /// fields among them are not read, and `samples` says which to take.
  void step(std::span<const void* const> feeds, std::span<const std::int64_t> samples);

  /// Waits for the steps so far.
  void finish_steps();

  /// The results of the steps seen to have ended since the last call, oldest first, each summed over micro-batches.
  /// They are empty on a worker without samples.
  std::vector<std::vector<double>> take_results() { return std::exchange(results_, {}); }

 private:
  struct MicroBatch {
    Range rows;
    const Executable* executable;
    std::vector<std::int64_t> feed_offsets;  // in a slot
  };

  struct Slot {
    Memory pinned, device, results;
    std::unique_ptr<Event> ended;
    bool busy = false;
  };

  void lay_out_slots();
  void allocate();
  void wait_for(Slot& slot);
  void wait_for_communicator() const;
  void fill(const Slot& slot, std::span<const void* const> feeds, std::span<const std::int64_t> samples) const;
  void queue_step(const Slot& slot) const;
  void queue_picks(const Slot& slot, const MicroBatch& micro) const;
  void queue_micro_batch(const Slot& slot, std::size_t index) const;
  void queue_exchange(Range bucket) const;
  std::int64_t row_bytes(std::size_t feed) const;

  Gpu& gpu_;
  TrainingSettings settings_;
  std::map<std::int64_t, Executable, std::greater<>> executables_;  // by rows; the largest sizes the workspace
  std::vector<MicroBatch> micro_batches_;
  std::vector<Range> buckets_;
  std::int64_t result_count_ = 0;  // of one micro-batch

  // A slot has the samples' indices, then the small feeds, then from `fields_offset_` on the fields.
  Packing slot_layout_;
  std::int64_t fields_offset_ = 0;

  Memory weights_, gradients_, spare_gradients_, buffers_;
  std::unique_ptr<ResidentOptimizer> optimizer_;
  std::vector<Memory> kept_fields_;
  std::array<Slot, 2> slots_;

  // Released in reverse: graphs hold on to the communicator, and freeing memory waits for its kernels.
  std::unique_ptr<Communicator> communicator_;
  std::array<Replay, 2> replays_;

  std::int64_t steps_ = 0;
  std::vector<std::vector<double>> results_;
};

}  // namespace windlass::cuda
