#pragma once

#include <string>
#include <vector>

#include "formats/model.hpp"

namespace windlass {

/// Loads the files in order; a run's folder or a checkpoint stands for its model.
/// A layer is `not_in_file` if none of them has it.
LoadedWeights load_weight_files(const Model& model, const std::vector<std::string>& files, const Arenas& arenas);

/// The same, refusing if there is such a layer.
void require_weights(const Model& model, const std::vector<std::string>& files, const Arenas& arenas);

}  // namespace windlass
