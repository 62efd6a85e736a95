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

enum class Fetch : std::uint8_t { now, on_demand };

/// Expands globs and list files, and tells the format by the files' contents. Remote files are fetched, and their
/// copies named; but `on_demand` leaves several HDF5 files where they are.
DataFiles find_data_files(const std::vector<std::string>& locations, Fetch fetch = Fetch::now);

/// The paths that a location stands for: at least one.
std::vector<std::string> expand_location(const std::string& location);

/// Names some files in a message: "a.h5" or "a.h5 and 2 more".
std::string name_of(const std::vector<std::string>& paths);

}  // namespace windlass
