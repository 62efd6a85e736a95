#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace windlass {

/// How the datasets of HDF5 and NetCDF-4 files become a net's inputs. Each value is as the user typed it, and has been
/// checked by `set_array_option`.
struct ArrayOptions {
  std::vector<std::string> bindings;        // --bind
  std::vector<std::string> normalizations;  // --normalize; the last one for an input counts
  std::string patch;
  std::string flip;
  bool sample_per_file = false;

  bool operator==(const ArrayOptions&) const = default;
  bool any() const { return *this != ArrayOptions{}; }
};

/// Returns false if `flag` is none of these options. Refuses a value that it does not take.
bool set_array_option(ArrayOptions& options, std::string_view flag, const std::string& value);

/// The flags and values from which `set_array_option` makes these options again.
std::vector<std::pair<std::string, std::string>> array_flags(const ArrayOptions& options);

}  // namespace windlass
