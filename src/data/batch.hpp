#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/pages.hpp"
#include "data/dataset.hpp"
#include "data/schedule.hpp"

namespace windlass {

/// One worker's samples for one step, in memory that is allocated once and refilled.
class Batch {
 public:
  /// `data` must outlive the batch.
  Batch(const Dataset& data, std::int64_t capacity);

  /// Replaces the contents with the schedule's samples for `step`.
  void load(const Schedule& schedule, std::int64_t step);

  std::int64_t size() const { return static_cast<std::int64_t>(size_); }

  /// Row-major [size, ...] and page-aligned.
  std::span<const std::byte> field(std::size_t index) const { return {starts_[index], size_ * row_bytes_[index]}; }

  /// The elements of an f32 field.
  std::span<const float> floats(std::size_t index) const {
    return arrays_[index].as<const float>().first(field(index).size() / sizeof(float));
  }

  /// Each sample's place in the global stream, which seeds its augmentation and dropout.
  std::span<const std::int64_t> positions() const { return {positions_.data(), size_}; }

  /// Each sample's index in the data set.
  std::span<const std::int64_t> samples() const { return {samples_.data(), size_}; }

 private:
  const Dataset* data_;
  std::size_t size_ = 0;
  std::vector<Pages> arrays_;
  std::vector<std::byte*> starts_;
  std::vector<std::size_t> row_bytes_;
  std::vector<std::int64_t> positions_;
  std::vector<std::int64_t> samples_;
};

/// Reads all of `data` in file order, in batches of a few megabytes. All but the last hold a multiple of `grain` rows.
void for_each_batch(const Dataset& data, std::int64_t grain, const std::function<void(const Batch&)>& visit);

}  // namespace windlass
