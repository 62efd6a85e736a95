#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "backend/backend.hpp"
#include "graph/net.hpp"

namespace windlass {

/// Where a value that is not finite entered a forward pass.
struct Fault {
  std::string layer;
  std::optional<std::size_t> field;  // if the layer was fed it
  std::int64_t row = 0;              // of that field
};

/// Runs the net forward once more, keeping every tensor, and follows the loss back to the first layer that is not
/// finite. An infinity that never reaches the loss, such as a mask's, is passed over.
std::optional<Fault> find_fault(const Net& net, Backend& backend, std::span<const void* const> feeds,
                                const Arenas& arenas);

}  // namespace windlass
