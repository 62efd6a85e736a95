#pragma once

// How parts become a checkpoint, without a word between the ranks. Each owner writes its part and then a receipt.
// One rank collects the receipts and writes the marker, which alone makes the folder a checkpoint.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/manifest.hpp"
#include "checkpoint/part.hpp"

namespace windlass {

/// `owner` is any number that no other part of the folder has, such as a rank.
void hand_in(const Part& part, const std::string& folder, int owner);

bool all_handed_in(const std::string& folder, std::span<const int> owners);
std::vector<StoredFile> read_receipts(const std::string& folder, std::span<const int> owners);

/// Adds a file that is no part, such as the model.
StoredFile add_file(const std::string& folder, const std::string& name, std::string_view bytes);

/// Writes the marker, and removes the receipts.
void publish(const std::string& folder, const Manifest& manifest);

/// The marker goes first, so that nobody takes what is left for a checkpoint.
void remove_checkpoint(const std::string& folder);

}  // namespace windlass
