#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/host_group.hpp"
#include "storage/local_file.hpp"

namespace windlass {

/// The contents of some gzip files. They lie in one temporary file, which the host's members map and then remove, so
/// they may be larger than memory.
struct InflatedFiles {
  std::unique_ptr<storage::MappedFile> mapping;
  std::vector<std::string_view> contents;
};

/// Collective over `host`. There is at least one location.
InflatedFiles inflate_files(const std::vector<std::string>& locations, HostGroup& host);

}  // namespace windlass
