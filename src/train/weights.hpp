#pragma once

#include <string>
#include <vector>

#include "formats/model.hpp"

namespace windlass {

/// Loads the files in order. Returns the layers with parameters that none of them has.
std::vector<std::string> load_weight_files(const Model& model, const std::vector<std::string>& files,
                                           const Arenas& arenas);

/// The same, refusing if there are any.
void require_weights(const Model& model, const std::vector<std::string>& files, const Arenas& arenas);

}  // namespace windlass
