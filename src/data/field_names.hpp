#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/data_files.hpp"
#include "data/dataset.hpp"

namespace windlass {

/// Collective. The files that a source's locations stand for. Those that need not be fetched for this are not.
DataFiles look_for(const std::vector<std::string>& locations, HostGroup& host);

/// Has each field read its fallback, if --bind names only that, or names neither and this HDF5 file has only that.
void apply_fallbacks(DataSource& source, const std::map<std::string, std::string>& fallbacks, const std::string& file);

}  // namespace windlass
