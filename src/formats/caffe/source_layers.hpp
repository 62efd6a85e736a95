#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/caffe/prototxt.hpp"
#include "formats/model.hpp"

namespace windlass::caffe {

/// The tops of one data layer, or those of all the inputs that a net declares.
struct Source {
  struct Top {
    std::string name;
    bool is_image = false;
    std::optional<Block> transform;
    bool time_major = false;  // its samples lie along axis 1
  };
  NetSource data;
  std::string name = "input";
  std::string type = "Input";
  Phase phase = Phase::train;  // the net's, unless the layer sets its own
  std::vector<Top> tops;       // one for each field
};

/// Whether layers of this type read a data set.
bool reads_data(const std::string& type);

/// The sources of a net and of its data, Input and DummyData layers. They all have one batch size.
std::vector<Source> read_sources(const Block& net, const std::vector<Block>& layers, Phase phase);

/// Only training crops at random.
ImageSteps for_phase(ImageSteps steps, Phase phase);

/// The shapes of a DummyData layer's tops.
std::vector<Shape> dummy_shapes(const Block& layer);

}  // namespace windlass::caffe
