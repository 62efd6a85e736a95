#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "base/range.hpp"
#include "data/dataset.hpp"
#include "data/sample_order.hpp"

namespace windlass {

/// Worker `index` of `count`.
struct WorkerPlace {
  int index = 0;
  int count = 1;
};

/// The stream positions first, first + stride, ..., `count` of them.
struct Share {
  std::int64_t first = 0;
  std::int64_t stride = 1;
  std::int64_t count = 0;
};

/// Which samples one worker takes at each step.
class Schedule {
 public:
  static constexpr std::int64_t kEndless = std::numeric_limits<std::int64_t>::max();

  /// Step t covers the positions [t * global_batch, (t + 1) * global_batch), across epoch ends. This worker always
  /// gets even_part(global_batch, worker.count, worker.index).size() of them, which may be 0.
  static Schedule training(const Dataset& data, Sharding sharding, std::uint64_t seed, std::int64_t global_batch,
                           WorkerPlace worker = {});
  static Schedule training(std::int64_t rows, Blocking blocking, Sharding sharding, std::uint64_t seed,
                           std::int64_t global_batch, WorkerPlace worker);

  /// Every sample once over all workers. The data is cut, in file order, into batches of `batch` (the last may be
  /// short), which are dealt to the workers in turn. So a worker's last step may be empty. A position is its index.
  static Schedule evaluation(const Dataset& data, std::int64_t batch, WorkerPlace worker = {});

  /// The same on every worker; kEndless for training.
  std::int64_t steps() const;

  /// The most samples that this worker gets in a step.
  std::int64_t largest_batch() const { return share(0).count; }

  Share share(std::int64_t step) const;

  /// The index in the data set of the sample at one of this worker's positions.
  std::int64_t sample_at(std::int64_t position) const;

  /// The stretch of a data set of `rows` that holds all of this worker's samples.
  Range reach(std::int64_t rows) const { return in_file_order_ && own_ ? *own_ : Range{0, rows}; }

  const SampleOrder& order() const { return order_; }

 private:
  Schedule(SampleOrder order, std::int64_t global_batch, Share first_share, std::int64_t end)
      : order_(order), global_batch_(global_batch), first_share_(first_share), end_(end) {}

  SampleOrder order_;
  std::int64_t global_batch_;
  Share first_share_;
  std::int64_t end_;          // of the stream
  std::optional<Range> own_;  // the stretch of the order that this worker repeats, unless all follow one stream
  bool in_file_order_ = false;
};

/// How many samples all workers together take in an epoch, after which every row has been trained on.
std::int64_t epoch_samples(Sharding sharding, std::int64_t rows, std::int64_t global_batch, int workers);

}  // namespace windlass
