#pragma once

#include <limits>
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

  bool changes_values() const { return scale_ != 1 || offset_ != 0 || wrap_ != 0 || marks_missing_values(); }
  bool marks_missing_values() const { return !missing_.empty() || least_ > -kAny || most_ < kAny; }

  void unpack(std::span<float> values) const;

 private:
  static constexpr float kAny = std::numeric_limits<float>::infinity();

  float wrap_ = 0;  // what makes a negative number unsigned
  float least_ = -kAny;
  float most_ = kAny;
  double scale_ = 1;
  double offset_ = 0;
  std::vector<float> missing_;
};

}  // namespace windlass::arrays
