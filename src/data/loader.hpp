#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "data/batch.hpp"
#include "data/dataset.hpp"
#include "data/schedule.hpp"

namespace windlass {

/// Reads a schedule's batches a few steps ahead, on a thread of its own that never calls the host group.
class Loader {
 public:
  /// `data` must outlive the loader.
  Loader(const Dataset& data, const Schedule& schedule, std::int64_t first_step = 0);
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  /// The next step's batch, valid until the next call. Call it for no step past the schedule's last.
  /// If reading this step failed, throws that error.
  const Batch& next();

 private:
  void read_ahead();
  Batch& batch_for(std::int64_t step);

  Schedule schedule_;
  std::vector<Batch> ring_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::int64_t wanted_;    // the step that next() returns
  std::int64_t released_;  // the consumer is done with all steps before this
  std::int64_t loaded_;    // all steps before this have been read
  std::exception_ptr error_;
  bool stopping_ = false;
  std::thread reader_;
};

}  // namespace windlass
