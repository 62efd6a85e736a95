#include "data/batch.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace windlass {

Batch::Batch(const Dataset& data, std::int64_t capacity) : data_(&data) {
  for (const auto& field : data.fields()) {
    row_bytes_.push_back(field.sample_bytes());
    const auto bytes = element_count(Shape{capacity, element_count(field.shape)}) * size_of(field.type);
    starts_.push_back(arrays_.emplace_back(bytes).as().data());
  }
  positions_.resize(capacity);
  samples_.resize(capacity);
}

void Batch::load(const Schedule& schedule, std::int64_t step) {
  const auto share = schedule.share(step);
  expect(std::cmp_less_equal(share.count, samples_.size()), "the batch is too small for this schedule");
  size_ = share.count;
  for (std::int64_t i = 0; i < share.count; ++i) {
    positions_[i] = share.first + i * share.stride;
    samples_[i] = schedule.sample_at(positions_[i]);
  }
  data_->read_at(samples(), positions(), starts_);
}

void for_each_batch(const Dataset& data, std::int64_t grain, const std::function<void(const Batch&)>& visit) {
  constexpr std::int64_t kBatchBytes = std::int64_t{4} << 20;
  const auto schedule = Schedule::evaluation(data, round_up(ceil_div(kBatchBytes, data.sample_bytes()), grain));
  Batch batch(data, schedule.largest_batch());
  for (std::int64_t step = 0; step < schedule.steps(); ++step) {
    batch.load(schedule, step);
    visit(batch);
  }
}

}  // namespace windlass
