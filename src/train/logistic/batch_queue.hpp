#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "train/logistic/keyed_batch.hpp"

namespace windlass {

/// Reads batches ahead and hands them out in order. Parsing is most of the work, so any thread with nothing else to do
/// takes the next batch that nobody has begun: the helpers, and the caller's.
class BatchQueue {
 public:
  /// Reads the batch of a step, on any thread.
  using Reader = std::function<void(std::int64_t step, KeyedBatch&)>;

  /// `threads` counts the caller's.
  BatchQueue(Reader read, std::int64_t first_step, int threads);

  /// Valid until the next call. Throws what reading it threw.
  const KeyedBatch& next();

  /// Reads one batch, unless there is no room for it.
  bool work_ahead();

 private:
  struct Slot {
    KeyedBatch batch;
    std::exception_ptr error;
    std::int64_t step = -1;  // once it is ready
  };

  /// The batch that was handed out last keeps its slot.
  bool has_room() const { return begun_ < handed_out_ - 1 + std::ssize(slots_); }
  void read_one(std::unique_lock<std::mutex>& lock);

  Reader read_;
  std::vector<Slot> slots_;
  std::mutex mutex_;
  std::condition_variable_any room_;
  std::condition_variable ready_;
  std::int64_t handed_out_;  // each is the step that comes next
  std::int64_t begun_;
  std::vector<std::jthread> helpers_;
};

}  // namespace windlass
