#pragma once

#include <string>
#include <vector>

#include "data/image_options.hpp"

namespace windlass {

/// Reads all samples, as `options` make them, and describes each field's values by channel, with the option that would
/// normalise them. Missing values and NaN are counted and left out.
std::string describe_values(const std::vector<std::string>& locations, const ImageOptions& options);

}  // namespace windlass
