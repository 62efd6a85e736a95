#include "train/logistic/batch_queue.hpp"

#include <algorithm>

namespace windlass {
namespace {

// One thread takes the steps, and cannot use what more than these would read.
constexpr int kMostThreads = 6;

}  // namespace

BatchQueue::BatchQueue(Reader read, std::int64_t first_step, int threads)
    : read_(std::move(read)), slots_(3 * std::min(threads, kMostThreads)), handed_out_(first_step), begun_(first_step) {
  for (int helper = 1; helper < std::min(threads, kMostThreads); ++helper) {
    helpers_.emplace_back([this](const std::stop_token& stop) {
      std::unique_lock lock(mutex_);
      while (room_.wait(lock, stop, [this] { return has_room(); }) && !stop.stop_requested()) read_one(lock);
    });
  }
}

void BatchQueue::read_one(std::unique_lock<std::mutex>& lock) {
  const std::int64_t step = begun_++;
  Slot& slot = slots_[step % slots_.size()];
  lock.unlock();
  try {
    read_(step, slot.batch);
    slot.error = nullptr;
  } catch (...) {
    slot.error = std::current_exception();
  }
  lock.lock();
  slot.step = step;
  ready_.notify_one();
}

const KeyedBatch& BatchQueue::next() {
  std::unique_lock lock(mutex_);
  const std::int64_t step = handed_out_++;
  room_.notify_one();
  const Slot& slot = slots_[step % slots_.size()];
  while (slot.step != step) has_room() ? read_one(lock) : ready_.wait(lock);
  if (slot.error) std::rethrow_exception(slot.error);
  return slot.batch;
}

bool BatchQueue::work_ahead() {
  std::unique_lock lock(mutex_);
  if (!has_room()) return false;
  read_one(lock);
  return true;
}

}  // namespace windlass
