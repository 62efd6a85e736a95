#pragma once

// The settings that make a run what it is. A job continues a run only if they are the same.

#include <vector>

#include "base/saved_state.hpp"
#include "data/dataset.hpp"
#include "formats/model.hpp"
#include "train/run_settings.hpp"

namespace windlass {

/// The seed, the sharding and the optimizer. What is at its default is left out, so that a setting can be added
/// without turning older checkpoints away.
std::vector<Setting> definition_of(const RunSettings& run);

/// Its size, its fields, and a checksum of its first and last samples.
std::vector<Setting> definition_of(const Dataset& data);

/// Each layer of the training phase, which is bound.
std::vector<Setting> definition_of(const Model& model);

/// Whether a saved state means nothing once this setting changes, so that not even another run can start from it.
bool shapes_the_state(const Setting& setting);

}  // namespace windlass
