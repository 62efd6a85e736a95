#pragma once

#include <filesystem>

#include "storage/meter.hpp"
#include "storage/store.hpp"

namespace windlass::storage {

/// Copies one version of an object to `target`, several ranges at once, in constant memory. The file appears complete
/// and synced, or not at all. What a killed process had fetched into `work` is checked and kept.
void download(const Url& url, const Object& object, const std::filesystem::path& work,
              const std::filesystem::path& target, Meter& meter);

}  // namespace windlass::storage
