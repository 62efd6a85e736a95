#pragma once

#include <string>
#include <vector>

#include "formats/caffe/blobs.hpp"
#include "formats/model.hpp"

namespace windlass::caffe {

/// Loads a .caffemodel by layer name. A layer whose blobs differ in number or shape is refused, and nothing changes.
LoadedWeights load_caffemodel(const std::string& path, const BlobRegistry& registry, const Arenas& arenas);

std::string serialize_caffemodel(const std::string& net_name, const BlobRegistry& registry, const Arenas& arenas);

/// The values of a mean file (.binaryproto) for samples of this shape.
std::vector<float> read_mean(const std::string& path, const Shape& sample);

}  // namespace windlass::caffe
