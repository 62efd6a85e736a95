#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace windlass {

/// Threads that sleep until there are tasks of uneven length to share, such as images to decode.
class ThreadPool {
 public:
  /// Whoever calls `run` is one of the `threads`.
  explicit ThreadPool(int threads);

  /// Calls `task(i)` for each i below `count`. If some throw, so does this, with the error of the lowest i.
  /// Callers take turns.
  void run(std::size_t count, const std::function<void(std::size_t)>& task);

 private:
  void work(std::unique_lock<std::mutex>& lock);

  std::mutex turn_;
  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::condition_variable finished_;
  const std::function<void(std::size_t)>* task_ = nullptr;
  std::size_t next_ = 0;
  std::size_t end_ = 0;  // of the tasks to run; falls to the index of one that fails
  std::size_t running_ = 0;
  std::exception_ptr error_;
  std::vector<std::jthread> helpers_;
};

}  // namespace windlass
