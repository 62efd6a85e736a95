#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/dataset.hpp"

namespace windlass {

/// The source's fields, each replaced by its fallback if the first HDF5 file has only that. Collective over `host`.
std::vector<std::string> fields_to_read(const DataSource& source, const std::map<std::string, std::string>& fallbacks,
                                        HostGroup& host);

}  // namespace windlass
