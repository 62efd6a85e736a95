#pragma once

#include <string>
#include <vector>

#include "data/dataset.hpp"
#include "formats/model.hpp"

namespace windlass {

/// Loads the files in order, over the fillers' values. A mean image that is in none of them, nor in a file of its own,
/// is taken from `replaced_data`, the training data if the user named it; with null it is refused.
/// Returns lines that tell the user what was and was not loaded.
std::vector<std::string> load_initial_weights(const Model& model, const std::vector<std::string>& files,
                                              const Arenas& arenas, const Dataset* replaced_data);

}  // namespace windlass
