#include "data/thread_pool.hpp"

#include <utility>

namespace windlass {

ThreadPool::ThreadPool(int threads) {
  for (int helper = 1; helper < threads; ++helper) {
    helpers_.emplace_back([this](const std::stop_token& stop) {
      std::unique_lock lock(mutex_);
      while (posted_.wait(lock, stop, [&] { return next_ < end_; })) work(lock);
    });
  }
}

void ThreadPool::run(std::size_t count, const std::function<void(std::size_t)>& task) {
  const std::scoped_lock turn(turn_);
  std::unique_lock lock(mutex_);
  task_ = &task;
  next_ = 0;
  end_ = count;
  posted_.notify_all();
  work(lock);
  finished_.wait(lock, [&] { return running_ == 0; });
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::work(std::unique_lock<std::mutex>& lock) {
  ++running_;
  while (next_ < end_) {
    const std::size_t index = next_++;
    lock.unlock();
    try {
      (*task_)(index);
      lock.lock();
    } catch (...) {
      lock.lock();
      if (index < end_) {
        end_ = index;
        error_ = std::current_exception();
      }
    }
  }
  if (--running_ == 0) finished_.notify_all();
}

}  // namespace windlass
