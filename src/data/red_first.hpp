#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/image_options.hpp"

// Caffe's records do not say in which order their colours are, and are mostly blue first. A file beside them marks the
// others.
namespace windlass {

void mark_red_first(const std::string& lmdb);

/// Refuses a mix.
bool are_red_first(const std::vector<std::string>& lmdbs);

/// What to ask of a reader that takes raw values for blue first, to get `wanted` from red-first ones.
std::optional<Channels> from_red_first(std::optional<Channels> wanted);

}  // namespace windlass
