#include "formats/caffe/stored_weights.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"

namespace windlass::caffe {
namespace {

constexpr std::string_view kRename = "; to train the layer afresh, give it another name";

Shape without_leading_ones(const Shape& shape) {
  return {std::ranges::find_if(shape, [](std::int64_t extent) { return extent != 1; }), shape.end()};
}

using Copies = std::map<std::string, const StoredBlob*>;  // by parameter

void match_blobs(const std::string& path, const LayerBlobs& layer, const StoredLayer& stored, Copies& copies) {
  bool fits = stored.blobs.rbegin()->first < layer.blobs.size();
  for (std::size_t i = 0; i < layer.blobs.size(); ++i) {
    fits = fits && (stored.blobs.contains(i) || copies.contains(layer.blobs[i].parameter));
  }
  if (!fits) {
    refuse("{}: {}: the file has {} blobs, but the net needs {}{}", path, layer.name, stored.blobs.size(),
           layer.blobs.size(), kRename);
  }
  for (const auto& [index, blob] : stored.blobs) {
    blob.check(layer.blobs[index].shape, fmt::format("{}: {}: blob {}", path, layer.name, index), kRename);
    copies[layer.blobs[index].parameter] = &blob;
  }
}

}  // namespace

void StoredBlob::check(const Shape& wanted, const std::string& place, std::string_view advice) const {
  if (padded ? without_leading_ones(shape) != without_leading_ones(wanted) : shape != wanted) {
    refuse("{} is {}, but the net needs {}{}", place, to_string(shape), to_string(wanted), advice);
  }
  if (count != element_count(wanted)) refuse("{} has {} values for the shape {}", place, count, to_string(shape));
}

LoadedWeights load_stored_weights(const std::string& path, const BlobRegistry& registry, const Arenas& arenas) {
  auto layers = read_hdf5_weights(path);
  if (!layers) layers = read_caffemodel(path);
  LoadedWeights report;
  std::map<std::string, const StoredLayer*> stored;
  for (const StoredLayer& layer : *layers) {
    stored[layer.name] = &layer;
    if (registry.find(layer.name) == nullptr) report.not_in_net.push_back(layer.name);
  }

  Copies copies;
  for (const LayerBlobs& layer : registry.layers) {
    if (stored.contains(layer.name)) match_blobs(path, layer, *stored.at(layer.name), copies);
  }
  for (const LayerBlobs& layer : registry.layers) {
    const bool loaded =
        std::ranges::all_of(layer.blobs, [&](const auto& blob) { return copies.contains(blob.parameter); });
    (loaded ? report.loaded : report.not_in_file).push_back(layer.name);
  }
  if (copies.empty() && !registry.layers.empty()) {
    refuse("{}: it has weights for none of the net's layers, such as {}", path, registry.layers.back().name);
  }
  for (const auto& [parameter, blob] : copies) blob->read(arenas.values_of(*registry.table.find(parameter)));
  return report;
}

}  // namespace windlass::caffe
