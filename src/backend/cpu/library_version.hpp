#pragma once

#include <string>

namespace windlass {

/// Of the library that is loaded, as in "3.13.0".
std::string onednn_version();

}  // namespace windlass
