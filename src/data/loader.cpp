#include "data/loader.hpp"

#include "base/fail.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kRingSize = 3;  // one batch in use, one ready and one being read

}  // namespace

Loader::Loader(const Dataset& data, const Schedule& schedule, std::int64_t first_step)
    : schedule_(schedule), wanted_(first_step), released_(first_step), loaded_(first_step) {
  data.expect_reads(schedule.reach(data.size()));
  ring_.reserve(kRingSize);
  for (std::int64_t i = 0; i < kRingSize; ++i) ring_.emplace_back(data, schedule.largest_batch());
  reader_ = std::thread(&Loader::read_ahead, this);
}

Loader::~Loader() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  reader_.join();
}

const Batch& Loader::next() {
  expect(wanted_ < schedule_.steps(), "the schedule has no more steps");
  std::unique_lock lock(mutex_);
  released_ = wanted_;
  lock.unlock();  // or a reader on our core would wake only to wait for the lock
  changed_.notify_all();
  lock.lock();
  changed_.wait(lock, [&] { return loaded_ > wanted_ || error_; });
  if (loaded_ == wanted_) std::rethrow_exception(error_);
  return batch_for(wanted_++);
}

Batch& Loader::batch_for(std::int64_t step) { return ring_[step % kRingSize]; }

void Loader::read_ahead() {
  std::unique_lock lock(mutex_);
  while (!error_ && loaded_ < schedule_.steps()) {
    changed_.wait(lock, [&] { return stopping_ || loaded_ < released_ + kRingSize; });
    if (stopping_) return;
    const auto step = loaded_;
    lock.unlock();
    try {
      batch_for(step).load(schedule_, step);
      lock.lock();
      ++loaded_;
    } catch (...) {
      lock.lock();
      error_ = std::current_exception();
    }
    changed_.notify_all();
  }
}

}  // namespace windlass
