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

}  // namespace

Schedule Schedule::training(const Dataset& data, Sharding sharding, std::uint64_t seed, std::int64_t global_batch,
                            WorkerPlace worker) {
  check(global_batch, worker);
  const auto part = even_part(global_batch, worker.count, worker.index);
  const auto share = sharding == Sharding::round_robin ? Share{worker.index, worker.count, part.size()}
                                                       : Share{part.begin, 1, part.size()};
  return {SampleOrder(sharding, data.size(), data.blocking(), seed), global_batch, share, kEndless};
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

}  // namespace windlass
