#pragma once

// HTML and SVG as a tree, so that whatever is put in stays text.

#include <initializer_list>
#include <pugixml.hpp>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace windlass::report {

struct Attribute {
  Attribute(const char* attribute, std::string_view text) : name(attribute), value(text) {}
  Attribute(const char* attribute, double number);

  const char* name;
  std::string value;
};

/// A handle on an element of a Document.
class Element {
 public:
  explicit Element(pugi::xml_node node) : node_(node) {}

  /// Appends a child, and returns it.
  Element add(const char* tag, std::initializer_list<Attribute> attributes = {}, std::string_view text = {}) const;

  /// The first row is the header. Columns after the first `text_columns` hold numbers.
  void add_table(const TextRows& rows, std::size_t text_columns) const;

 private:
  pugi::xml_node node_;
};

class Document {
 public:
  Element root() { return Element(document_); }
  std::string text() const;

 private:
  pugi::xml_document document_;
};

/// Three significant digits, or all before the point, as in "0.0123", "45.6" and "12,345".
std::string figure(double value);

/// 0.873 as "87%".
std::string percent(double share);

}  // namespace windlass::report
