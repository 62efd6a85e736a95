#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace windlass {

/// Aligns the first `text_columns` columns to the left, and the rest, which hold numbers, to the right.
std::string text_table(const std::vector<std::vector<std::string>>& rows, std::size_t text_columns);

}  // namespace windlass
