#pragma once

#include <memory>
#include <utility>

#include "data/dataset.hpp"

namespace windlass {

/// The base of a data set that differs from another in a few ways. It reads through `read_at` alone.
class DatasetView : public Dataset {
 public:
  std::int64_t size() const override { return inner_->size(); }
  const std::vector<Field>& fields() const final { return fields_; }
  bool is_augmented() const override { return inner_->is_augmented(); }
  std::string id(std::int64_t sample) const override { return inner_->id(sample); }
  std::string locate(std::int64_t sample) const override { return inner_->locate(sample); }
  Blocking blocking() const final { return inner_->blocking(); }
  void expect_reads(Range samples) const final { inner_->expect_reads(samples); }
  std::int64_t chunks_read() const final { return inner_->chunks_read(); }

  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const final {
    read_at(samples, samples, arrays);
  }
  void read_at(std::span<const std::int64_t> samples, std::span<const std::int64_t> positions,
               std::span<std::byte* const> arrays) const override {
    inner_->read_at(samples, positions, arrays);
  }

 protected:
  explicit DatasetView(std::unique_ptr<Dataset> inner) : fields_(inner->fields()), inner_(std::move(inner)) {}

  const Dataset& inner() const { return *inner_; }

  std::vector<Field> fields_;

 private:
  std::unique_ptr<Dataset> inner_;
};

}  // namespace windlass
