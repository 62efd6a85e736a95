#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/shape.hpp"
#include "data/image_options.hpp"

namespace windlass {

struct DatasetSummary {
  std::int64_t samples = 0;
  std::vector<Field> fields;

  /// How often each value occurs in the field `label`. Empty unless that holds whole numbers, at most 100,000 kinds.
  std::map<std::int64_t, std::int64_t> label_counts;

  std::vector<std::string> classes;  // the names of the labels from 0 on, if they have any
  std::string note;
};

/// Whether a location is one that a DataSource takes, and so not, say, a net.
bool is_dataset(const std::string& location);

/// Reads every label. `locations` are as in DataSource; of the options, only the root, the classes and the arrays
/// count.
DatasetSummary summarize_dataset(const std::vector<std::string>& locations, const ImageOptions& options = {});

/// Lines for people to read, each ending in a newline.
std::string to_string(const DatasetSummary& summary);

}  // namespace windlass
