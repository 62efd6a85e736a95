#pragma once

#include <cstdint>

#include "base/random.hpp"
#include "data/blocking.hpp"
#include "windlass/choices.hpp"

namespace windlass {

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
