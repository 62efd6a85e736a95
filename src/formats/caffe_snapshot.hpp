#pragma once

// The two files of one of Caffe's snapshots, as plain data.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/shape.hpp"

namespace windlass {

struct SnapshotBlob {
  Shape shape;
  std::vector<float> values;
};

/// A .solverstate.
struct SolverState {
  std::int32_t iter = 0;
  std::int32_t current_step = 0;  // how many of a multistep policy's values have been passed
  std::string learned_net;        // the snapshot's weights

  /// One for each of the net's parameters, frozen ones too; and then again, for a rule that keeps two histories.
  std::vector<SnapshotBlob> history;
};

struct SnapshotLayer {
  std::string name;
  std::vector<SnapshotBlob> blobs;
};

/// Refuses a damaged file by name. The blobs come without their shapes.
SolverState read_solverstate(const std::string& location);

/// Refuses a state beyond the 2 GiB that the format can hold.
std::string serialize_solverstate(const SolverState& state);

/// Of a .caffemodel that we have serialized.
std::vector<SnapshotLayer> layers_of_caffemodel(std::string_view bytes);

}  // namespace windlass
