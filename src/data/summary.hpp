#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/shape.hpp"

namespace windlass {

struct DatasetSummary {
  std::int64_t samples = 0;
  std::vector<Field> fields;

  /// How often each value occurs in the field `label`. Empty unless that holds whole numbers, at most 100,000 kinds.
  std::map<std::int64_t, std::int64_t> label_counts;
};

/// Whether a location is an LMDB or an HDF5 file, or a glob or list of them, and so not, say, a net.
bool is_dataset(const std::string& location);

/// Reads every label. `locations` are as in DataSource.
DatasetSummary summarize_dataset(const std::vector<std::string>& locations);

/// Lines for people to read, each ending in a newline.
std::string to_string(const DatasetSummary& summary);

}  // namespace windlass
