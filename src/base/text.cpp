#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace windlass {

std::string as_text(std::string_view name) {
  const std::string quoted = fmt::format("{:?}", name);
  return quoted.find("\\x") == std::string::npos ? std::string(name) : quoted.substr(1, quoted.size() - 2);
}

std::string csv_text(std::string_view name) {
  std::string cell = name.find_first_of("=+-@\t\r'") == 0 ? "\"'" : "\"";
  for (const char letter : as_text(name)) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string text_table(const TextRows& rows, std::size_t text_columns) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      table += i < text_columns ? fmt::format("{:<{}}", row[i], widths[i]) : fmt::format("{:>{}}", row[i], widths[i]);
      table += i + 1 < row.size() ? "  " : "\n";
    }
  }
  return table;
}

}  // namespace windlass
