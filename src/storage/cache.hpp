#pragma once

#include <filesystem>
#include <vector>

#include "storage/store.hpp"

/// This host's copies of remote files, as FOLDER/OBJECT/VERSION/NAME, where the middle two are hashes.
namespace windlass::storage::cache {

/// $WINDLASS_CACHE, or else one in the temporary folder. Its part that we use is this user's alone.
std::filesystem::path folder();

/// The copies of files or folders, in their present versions.
std::vector<std::filesystem::path> fetch(const std::vector<Url>& urls);

void forget(const Url& url);

}  // namespace windlass::storage::cache
