#pragma once

#include <string>
#include <vector>

namespace windlass {

/// The names that `convert` has stored with its labels. Empty for any other location.
std::vector<std::string> hdf5_class_names(const std::string& location);

}  // namespace windlass
