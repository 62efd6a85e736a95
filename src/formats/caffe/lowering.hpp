#pragma once

#include <span>
#include <vector>

#include "formats/caffe/blobs.hpp"
#include "formats/caffe/net_definition.hpp"

namespace windlass::caffe {

struct Lowered {
  Net net;
  std::vector<LayerSummary> layers;
};

/// Turns one phase into a graph for these fields and this batch size. Blobs that `registry` lacks are added to it.
Lowered lower(const NetDefinition& definition, std::span<const Field> fields, std::int64_t batch, RandomKey key,
              BlobRegistry& registry);

}  // namespace windlass::caffe
