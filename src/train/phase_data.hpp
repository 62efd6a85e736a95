#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "data/dataset.hpp"
#include "formats/model.hpp"

namespace windlass {

/// The samples that one phase of a model reads.
struct PhaseData {
  std::unique_ptr<Dataset> samples;
  std::int64_t net_batch = 1;  // the batch size that the net asks for
};

/// Locations that the user gave in place of the net's own.
struct DataOption {
  std::string_view flag;               // "--data"
  std::vector<std::string> locations;  // empty if it was not given
  ReaderOptions reader;
  ImageOptions images;                // over what the net says
  std::uint64_t seed = 0;             // of random crops and flips
  std::vector<std::string> training;  // the locations given for training, whose class folders number the classes
};

/// Collective over `host`. Opens the phase's data and binds the model to its fields.
PhaseData open_and_bind(Model& model, Phase phase, const DataOption& option, HostGroup& host);

}  // namespace windlass
