#include "report/markup.hpp"

#include <fmt/format.h>

#include <cmath>
#include <sstream>

namespace windlass::report {

Attribute::Attribute(const char* attribute, double number) : name(attribute), value(fmt::format("{:.1f}", number)) {}

Element Element::add(const char* tag, std::initializer_list<Attribute> attributes, std::string_view text) const {
  pugi::xml_node child = pugi::xml_node(node_).append_child(tag);
  for (const Attribute& attribute : attributes)
    child.append_attribute(attribute.name) = as_text(attribute.value).c_str();
  if (!text.empty()) child.text() = as_text(text).c_str();
  return Element(child);
}

void Element::add_table(const TextRows& rows, std::size_t text_columns) const {
  const Element table = add("div", {{"class", "table"}}).add("table");
  for (const auto& cells : rows) {
    const Element row = table.add("tr");
    for (std::size_t i = 0; i < cells.size(); ++i) {
      row.add(&cells == &rows.front() ? "th" : "td", {{"class", i < text_columns ? "text" : "number"}}, cells[i]);
    }
  }
}

std::string Document::text() const {
  std::ostringstream stream;
  document_.save(stream, "", pugi::format_raw | pugi::format_no_declaration | pugi::format_no_empty_element_tags);
  return stream.str();
}

std::string figure(double value) {
  constexpr double kMostWhole = 1e15;
  const bool is_whole = std::abs(value) >= 100 && std::abs(value) < kMostWhole;
  return is_whole ? fmt::format("{}", fmt::group_digits(std::llround(value))) : fmt::format("{:.3g}", value);
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

}  // namespace windlass::report
