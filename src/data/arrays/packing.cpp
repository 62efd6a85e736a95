#include "data/arrays/packing.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>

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

bool says_true(hid_t dataset, const char* name) {
  if (H5Aexists(dataset, name) <= 0) return false;
  const hdf5::Handle attribute(H5Aopen(dataset, name, H5P_DEFAULT));
  const hdf5::Handle type(H5Aget_type(*attribute));
  if (H5Sget_simple_extent_npoints(*hdf5::Handle(H5Aget_space(*attribute))) != 1) return false;
  std::string text(std::max<std::size_t>(H5Tget_size(*type), 1), '\0');
  if (char* held = nullptr; H5Tis_variable_str(*type) <= 0) {
    H5Aread(*attribute, *type, text.data());
  } else if (H5Aread(*attribute, *type, static_cast<void*>(&held)) >= 0 && held != nullptr) {
    text = held;
    H5free_memory(held);
  }
  return text.starts_with("true") || text.starts_with("True");
}

/// A limit of another kind of number than the variable's is in unpacked units, against the conventions, and is ignored.
std::vector<float> limits_of(hid_t dataset, const char* name, H5T_class_t kind) {
  const auto limits = numbers_of<float>(dataset, name, H5T_NATIVE_FLOAT);
  if (limits.empty()) return {};
  const hdf5::Handle attribute(H5Aopen(dataset, name, H5P_DEFAULT));
  return H5Tget_class(*hdf5::Handle(H5Aget_type(*attribute))) == kind ? limits : std::vector<float>();
}

}  // namespace

Packing::Packing(hid_t dataset) : missing_(numbers_of<float>(dataset, "_FillValue", H5T_NATIVE_FLOAT)) {
  for (const double scale : numbers_of<double>(dataset, "scale_factor", H5T_NATIVE_DOUBLE)) scale_ = scale;
  for (const double offset : numbers_of<double>(dataset, "add_offset", H5T_NATIVE_DOUBLE)) offset_ = offset;
  const hdf5::Handle type(H5Dget_type(dataset));
  const H5T_class_t kind = H5Tget_class(*type);
  if (kind == H5T_INTEGER && says_true(dataset, "_Unsigned"))
    wrap_ = std::exp2(8 * static_cast<float>(H5Tget_size(*type)));
  for (const float least : limits_of(dataset, "valid_min", kind)) least_ = least;
  for (const float most : limits_of(dataset, "valid_max", kind)) most_ = most;
  if (const auto range = limits_of(dataset, "valid_range", kind); range.size() == 2) {
    least_ = range[0];
    most_ = range[1];
  }
  for (float* limit : {&least_, &most_}) *limit += *limit < 0 ? wrap_ : 0;
  if (missing_.empty() && kind == H5T_FLOAT && H5Aexists(dataset, "DIMENSION_LIST") > 0) missing_ = {kDefaultFill};
  for (const float value : numbers_of<float>(dataset, "missing_value", H5T_NATIVE_FLOAT)) missing_.push_back(value);
}

void Packing::unpack(std::span<float> values) const {
  const auto missing = std::bit_cast<float>(kMissingBits);
  for (const float mark : missing_) {
    const bool is_nan = std::isnan(mark);
    for (float& value : values) value = value == mark || (is_nan && std::isnan(value)) ? missing : value;
  }
  if (wrap_ != 0 || least_ > -kAny || most_ < kAny) {
    for (float& value : values) {
      const float whole = value < 0 ? value + wrap_ : value;
      value = whole < least_ || whole > most_ ? missing : whole;
    }
  }
  if (scale_ == 1 && offset_ == 0) return;
  for (float& value : values) value = is_missing(value) ? value : static_cast<float>(value * scale_ + offset_);
}

}  // namespace windlass::arrays
