#pragma once

#include <fmt/format.h>

#include <source_location>
#include <stdexcept>
#include <string>

#include "windlass/job.hpp"
#include "windlass/table.hpp"

// Each runs on the workers, and throws if a check fails. `folder` is an empty one that they share.
namespace windlass::scenarios {

void check_random_calls(Job& job, const std::string& folder);
void check_clocks(Job& job);
void check_edges(Job& job, const std::string& folder);

/// Saves a table for one layout, or loads and checks the one that another has saved.
void check_loading(Job& job, const std::string& folder);

inline void require(bool holds, std::string_view what, std::source_location at = std::source_location::current()) {
  if (!holds) throw std::logic_error(fmt::format("{}:{}: failed: {}", at.file_name(), at.line(), what));
}

}  // namespace windlass::scenarios
