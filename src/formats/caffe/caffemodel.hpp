#pragma once

#include <string>
#include <vector>

#include "formats/caffe/stored_weights.hpp"

namespace windlass::caffe {

std::string serialize_caffemodel(const std::string& net_name, const BlobRegistry& registry, const Arenas& arenas);

/// A .binaryproto, which holds one blob.
struct BlobFile {
  std::string place;
  StoredBlob blob;

  /// Refuses another shape, but for leading extents of 1.
  std::vector<float> values(const Shape& shape) const;
};

/// `what` names its contents in messages, as in "mean".
BlobFile read_blob_file(const std::string& path, const std::string& what);

}  // namespace windlass::caffe
