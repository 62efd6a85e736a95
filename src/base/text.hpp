#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace windlass {

/// A name as it is if it is printable UTF-8, and otherwise with backslash escapes.
std::string as_text(std::string_view name);

/// A CSV cell, always quoted. A spreadsheet would run what starts as a formula does, so that gets an apostrophe first;
/// and so does an apostrophe, so that dropping one always gives the name back.
std::string csv_text(std::string_view name);

/// "1 worker", "2 workers"
std::string counted(std::int64_t count, std::string_view noun);

using TextRows = std::vector<std::vector<std::string>>;

/// Aligns the first `text_columns` columns to the left, and the rest, which hold numbers, to the right.
std::string text_table(const TextRows& rows, std::size_t text_columns);

}  // namespace windlass
