#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/writers.hpp"

namespace windlass {

struct Conversion {
  /// IDX images if there are `labels`, CIFAR if the names end in .bin, and otherwise as in DataSource.
  std::vector<std::string> inputs;
  std::string labels;

  /// HDF5 if the name ends in .h5, .hdf5 or .hdf, and otherwise an LMDB folder.
  std::string out;
  Hdf5Layout layout;

  /// Takes only this many samples, from the start.
  std::optional<std::int64_t> limit;
};

/// Copies the fields `data` and `label`, and returns the number of samples.
std::int64_t convert(const Conversion& job);

}  // namespace windlass
