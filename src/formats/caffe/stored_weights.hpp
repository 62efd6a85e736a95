#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/caffe/blobs.hpp"
#include "formats/model.hpp"

namespace windlass::caffe {

/// A blob in a file of either format.
struct StoredBlob {
  Shape shape;
  bool padded = false;  // old files pad a shape to four axes with leading ones
  std::int64_t count = 0;
  std::function<void(std::span<float>)> read;

  /// Refuses another shape, or another number of values. `place` names the blob.
  void check(const Shape& wanted, const std::string& place, std::string_view advice = "") const;
};

struct StoredLayer {
  std::string name;
  std::map<std::size_t, StoredBlob> blobs;  // an HDF5 file leaves out those that an earlier layer shares
};

/// The layers of a .caffemodel that have blobs.
std::vector<StoredLayer> read_caffemodel(const std::string& path);

/// The same for a .caffemodel.h5; nothing if the file is not HDF5.
std::optional<std::vector<StoredLayer>> read_hdf5_weights(const std::string& path);

/// Loads either format by layer name. A layer whose blobs differ in number or shape is refused, and nothing changes.
LoadedWeights load_stored_weights(const std::string& path, const BlobRegistry& registry, const Arenas& arenas);

}  // namespace windlass::caffe
