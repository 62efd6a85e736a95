#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/model.hpp"

namespace windlass::caffe {

/// A layer that has parameters, which Caffe calls its blobs.
struct LayerBlobs {
  struct Blob {
    std::string parameter;  // its name in the table
    Shape shape;            // as this layer sees it
  };
  std::string name;
  std::string type;
  std::vector<std::string> bottoms;
  std::vector<std::string> tops;
  std::vector<Blob> blobs;
};

/// Which parameter each layer's blobs are. Layers of one name in the two phases have the same blobs, and so do
/// `param` entries of one name.
struct BlobRegistry {
  ParameterTable table;
  std::vector<LayerBlobs> layers;                  // in forward order
  std::map<std::string, std::size_t> layer_index;  // by name
  std::map<std::string, std::string> shared;       // a `param` name to its parameter
  std::int64_t saved_values = 0;                   // a file repeats a shared blob for each of its layers
  bool training_is_bound = false;                  // so training would never reach a new parameter
  std::vector<AbsentMean> absent_means;

  void add(LayerBlobs layer) {
    for (const auto& blob : layer.blobs) saved_values += element_count(blob.shape);
    layer_index.emplace(layer.name, layers.size());
    layers.push_back(std::move(layer));
  }

  const LayerBlobs* find(const std::string& layer) const {
    const auto found = layer_index.find(layer);
    return found == layer_index.end() ? nullptr : &layers[found->second];
  }
};

}  // namespace windlass::caffe
