#include "data/arrays/packing.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "data/arrays/stored_arrays.hpp"

namespace windlass::arrays {
namespace {

// What NetCDF leaves in floats and doubles that were never written, unless the variable names another value.
constexpr float kDefaultFill = 9.969209968386869e36F;

constexpr hssize_t kMostValues = 16;

/// Empty unless the attribute is there, and is a few numbers.
template <typename T>
std::vector<T> numbers_of(hid_t dataset, const char* name, hid_t type) {
  if (H5Aexists(dataset, name) <= 0) return {};
  const hdf5::Handle attribute(H5Aopen(dataset, name, H5P_DEFAULT));
  const auto count = H5Sget_simple_extent_npoints(*hdf5::Handle(H5Aget_space(*attribute)));
  if (count < 1 || count > kMostValues) return {};
  std::vector<T> numbers(count);
  if (H5Aread(*attribute, type, numbers.data()) < 0) numbers.clear();
  return numbers;
}

}  // namespace

Packing::Packing(hid_t dataset) : missing_(numbers_of<float>(dataset, "_FillValue", H5T_NATIVE_FLOAT)) {
  for (const double scale : numbers_of<double>(dataset, "scale_factor", H5T_NATIVE_DOUBLE)) scale_ = scale;
  for (const double offset : numbers_of<double>(dataset, "add_offset", H5T_NATIVE_DOUBLE)) offset_ = offset;
  const bool has_floats = H5Tget_class(*hdf5::Handle(H5Dget_type(dataset))) == H5T_FLOAT;
  if (missing_.empty() && has_floats && H5Aexists(dataset, "DIMENSION_LIST") > 0) missing_ = {kDefaultFill};
  for (const float value : numbers_of<float>(dataset, "missing_value", H5T_NATIVE_FLOAT)) missing_.push_back(value);
}

void Packing::unpack(std::span<float> values) const {
  const auto missing = std::bit_cast<float>(kMissingBits);
  for (const float mark : missing_) {
    const bool is_nan = std::isnan(mark);
    for (float& value : values) value = value == mark || (is_nan && std::isnan(value)) ? missing : value;
  }
  if (scale_ == 1 && offset_ == 0) return;
  for (float& value : values) value = is_missing(value) ? value : static_cast<float>(value * scale_ + offset_);
}

}  // namespace windlass::arrays
