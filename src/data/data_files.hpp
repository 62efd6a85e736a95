#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace windlass {

enum class DataFormat : std::uint8_t { lmdb, hdf5, images };

struct DataFiles {
  DataFormat format = DataFormat::lmdb;
  std::vector<std::string> paths;  // at least one; for images, each is a folder, a list or one image
};

/// Expands globs and list files, and tells the format by the files' contents.
DataFiles find_data_files(const std::vector<std::string>& locations);

/// The paths that a location stands for: at least one.
std::vector<std::string> expand_location(const std::string& location);

/// Names some files in a message: "a.h5" or "a.h5 and 2 more".
std::string name_of(const std::vector<std::string>& paths);

}  // namespace windlass
