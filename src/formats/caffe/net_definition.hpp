#pragma once

#include <string>
#include <vector>

#include "formats/caffe/prototxt.hpp"
#include "formats/caffe/source_layers.hpp"
#include "formats/model.hpp"

namespace windlass::caffe {

/// The part of a net that one phase runs.
struct NetDefinition {
  Block net;
  Phase phase = Phase::train;
  std::vector<Source> sources;
  std::vector<Block> layers;  // all but the data and input layers, in order
};

/// Refuses by name the syntax and the layer types that we lack.
void check_supported(const Block& net);

/// Reads a net and keeps the layers whose rules match the phase, level and stages.
NetDefinition read_net(const NetSpec& spec, Phase phase);

/// The phase that a block's `phase` field names, or `otherwise`.
Phase phase_of(const Block& block, Phase otherwise);

}  // namespace windlass::caffe
