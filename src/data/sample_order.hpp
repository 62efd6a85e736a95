#pragma once

#include <cstdint>

#include "base/random.hpp"
#include "data/blocking.hpp"

namespace windlass {

enum class Sharding : std::uint8_t {
  shuffle,      // a new order each epoch; a worker takes a contiguous part of each step
  round_robin,  // file order; worker r of W takes every W-th sample of each step, as in Caffe
  // SystemDS's: each worker goes round and round rows of its own, in one order.
  contiguous,  // a stretch of the file
  random,      // a stretch of one random order
  overlap,     // all rows, in a random order of its own
};

/// The global sample stream: epoch after epoch, each holding every sample once. It is computed, not stored, and knows
/// nothing of workers. Stored runs depend on it: never change it.
class SampleOrder {
 public:
  SampleOrder(Sharding sharding, std::int64_t samples, Blocking blocking, std::uint64_t seed);

  Sharding sharding() const { return sharding_; }

  /// The index of the sample at a position of the stream.
  std::int64_t operator()(std::int64_t position) const;

 private:
  std::int64_t shuffled_by_blocks(RandomKey epoch, std::int64_t place) const;

  Sharding sharding_;
  std::int64_t samples_;
  std::int64_t block_rows_;
  std::int64_t windows_;
  RandomKey key_;
};

}  // namespace windlass
