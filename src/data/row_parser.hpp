#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "windlass/sparse_rows.hpp"

namespace windlass {

/// False for a blank line or a comment.
bool holds_row(std::string_view line);

/// Appends the row on a line that holds one, and returns how many features it spells out, zeros of `dense` text
/// included. Refuses a broken one, in words that lack only its place.
std::size_t parse_row(std::string_view line, RowFormat format, SparseRows& into);

/// The format of some rows; nothing if they could be `dummy` as well as `dense`.
std::optional<RowFormat> tell_format(std::span<const std::string_view> lines);

}  // namespace windlass
