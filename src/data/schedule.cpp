#include "data/schedule.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/range.hpp"

namespace windlass {
namespace {

void check(std::int64_t batch, WorkerPlace worker) {
  expect(batch > 0, "a batch needs samples");
  expect(0 <= worker.index && worker.index < worker.count, "no such worker");
}

/// SystemDS's cut: ceil(rows / workers) for each until the rows run out. Unequal shares of the batch get rows in
/// proportion, so that all parts last an epoch. A worker that is left none takes them all, which keeps the batch whole.
Range disjoint_part(std::int64_t rows, std::int64_t global_batch, WorkerPlace worker) {
  Range part;
  for (int index = 0; index <= worker.index; ++index) {
    const auto share = even_part(global_batch, worker.count, index).size();
    const auto size = rows / global_batch * share + ceil_div(rows % global_batch * share, global_batch);
    part = {part.end, std::min(part.end + size, rows)};
  }
  return part.empty() ? Range{0, rows} : part;
}

/// Workers that shuffle apart from each other share one window's worth of cache.
Blocking narrowed(Blocking blocking, std::int64_t rows, int workers) {
  if (ceil_div(rows, blocking.block_rows) > blocking.window_blocks) {
    blocking.window_blocks = ceil_div(blocking.window_blocks, std::int64_t{workers});
  }
  return blocking;
}

}  // namespace

Schedule Schedule::training(const Dataset& data, Sharding sharding, std::uint64_t seed, std::int64_t global_batch,
                            WorkerPlace worker) {
  return training(data.size(), data.blocking(), sharding, seed, global_batch, worker);
}

Schedule Schedule::training(std::int64_t rows, Blocking blocking, Sharding sharding, std::uint64_t seed,
                            std::int64_t global_batch, WorkerPlace worker) {
  check(global_batch, worker);
  const auto part = even_part(global_batch, worker.count, worker.index);
  const auto share = sharding == Sharding::round_robin ? Share{worker.index, worker.count, part.size()}
                                                       : Share{part.begin, 1, part.size()};
  if (sharding == Sharding::shuffle || sharding == Sharding::round_robin) {
    return {SampleOrder(sharding, rows, blocking, seed), global_batch, share, kEndless};
  }
  Schedule schedule(SampleOrder(sharding, rows, narrowed(blocking, rows, worker.count), seed), global_batch, share,
                    kEndless);
  // Each epoch of an order is another permutation.
  schedule.own_ = sharding == Sharding::overlap ? Range{worker.index * rows, (worker.index + 1) * rows}
                                                : disjoint_part(rows, global_batch, worker);
  schedule.in_file_order_ = sharding == Sharding::contiguous;
  return schedule;
}

Schedule Schedule::evaluation(const Dataset& data, std::int64_t batch, WorkerPlace worker) {
  check(batch, worker);
  const SampleOrder in_file_order(Sharding::round_robin, data.size(), {}, 0);
  return {in_file_order, batch * worker.count, {batch * worker.index, 1, batch}, data.size()};
}

std::int64_t Schedule::steps() const { return end_ == kEndless ? kEndless : ceil_div(end_, global_batch_); }

Share Schedule::share(std::int64_t step) const {
  const auto first = step * global_batch_ + first_share_.first;
  return {first, first_share_.stride, std::clamp<std::int64_t>(end_ - first, 0, first_share_.count)};
}

std::int64_t Schedule::sample_at(std::int64_t position) const {
  if (!own_) return order_(position);
  const auto taken = position / global_batch_ * first_share_.count + position % global_batch_ - first_share_.first;
  return order_(own_->begin + taken % own_->size());
}

std::int64_t epoch_samples(Sharding sharding, std::int64_t rows, std::int64_t global_batch, int workers) {
  return sharding == Sharding::overlap ? rows * std::min<std::int64_t>(workers, global_batch) : rows;
}

}  // namespace windlass
