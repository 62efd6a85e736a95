#pragma once

#include <span>
#include <vector>

#include "data/hdf5_calls.hpp"

namespace windlass::arrays {

/// How NetCDF's conventions turn a variable's stored numbers into values.
class Packing {
 public:
  Packing() = default;

  /// From the dataset's attributes. Hold hdf5::lock().
  explicit Packing(hid_t dataset);

  bool changes_values() const { return scale_ != 1 || offset_ != 0 || marks_missing_values(); }
  bool marks_missing_values() const { return !missing_.empty(); }

  void unpack(std::span<float> values) const;

 private:
  double scale_ = 1;
  double offset_ = 0;
  std::vector<float> missing_;
};

}  // namespace windlass::arrays
