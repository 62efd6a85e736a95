#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/range.hpp"

namespace windlass {

/// Numbers the rows of files that follow one another.
class FileRows {
 public:
  struct Place {
    std::size_t file;
    std::int64_t row;
  };

  void add_file(std::int64_t rows) { starts_.push_back(total() + rows); }

  std::int64_t total() const { return starts_.back(); }
  Range samples_of(std::size_t file) const { return {starts_[file], starts_[file + 1]}; }

  Place find(std::int64_t sample) const {
    const std::size_t file = std::ranges::upper_bound(starts_, sample) - starts_.begin() - 1;
    return {file, sample - starts_[file]};
  }

 private:
  std::vector<std::int64_t> starts_{0};
};

}  // namespace windlass
