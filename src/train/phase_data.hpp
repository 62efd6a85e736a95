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

/// The names of the training data's classes, by number: those of --classes, of its class folders, or those that
/// `convert` left in its LMDB. Empty for other data.
std::vector<std::string> training_classes(const Model& model, const DataOption& option);

/// Collective over `host`. Opens the phase's data and binds the model to its fields.
PhaseData open_and_bind(Model& model, Phase phase, const DataOption& option, HostGroup& host);

/// The samples to predict for. Their fields are those that the net is bound to, but for a label at the end.
struct PredictionData : PhaseData {
  std::size_t net_fields = 0;  // one fewer if only the data has a label, and one more if only the net has
};

/// The same for the test phase, with labels if the data has them, whether or not the net reads them.
PredictionData open_for_prediction(Model& model, const DataOption& option, HostGroup& host);

/// Outside a job. Data is opened only if the net does not declare its shapes, or the user names some.
void bind_alone(Model& model, Phase phase, const DataOption& option);

/// A net's outputs. One that ends in losses has none, and gives the last value that it computes before them.
std::vector<std::string> usual_outputs(const Net& net);

}  // namespace windlass
