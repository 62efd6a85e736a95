#pragma once

#include <cstdint>

namespace windlass {

/// `--sync`. Only `allreduce` runs without servers, and never with any.
enum class SyncMode : std::uint8_t { allreduce, bsp, ssp, asp };

/// `--optimizer`: Caffe's six solvers.
enum class UpdateRule : std::uint8_t { sgd, nesterov, adagrad, rmsprop, adadelta, adam };

/// `--sharding`
enum class Sharding : std::uint8_t {
  shuffle,      // a new order each epoch; a worker takes a contiguous part of each step
  round_robin,  // file order; worker r of W takes every W-th sample of each step, as in Caffe
  // SystemDS's: each worker goes round and round rows of its own, in one order.
  contiguous,  // a stretch of the file
  random,      // a stretch of one random order
  overlap,     // all rows, in a random order of its own
};

}  // namespace windlass
