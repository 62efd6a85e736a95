#pragma once

// Caffe's snapshots under `snapshot_format: HDF5`.

#include <string>
#include <vector>

#include "formats/caffe_snapshot.hpp"

namespace windlass {

/// The contents of a .caffemodel.h5 and of a .solverstate.h5.
std::string as_hdf5(const std::vector<SnapshotLayer>& layers);
std::string as_hdf5(const SolverState& state);

/// Refuses a damaged file by name, and one whose history has more than `most_values`.
SolverState read_hdf5_solverstate(const std::string& location, std::int64_t most_values);

}  // namespace windlass
