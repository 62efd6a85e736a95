#include "formats/onnx/call.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"

namespace windlass::onnx {
namespace {

/// Exporters write the extremes of int64 for "no limit". Within this bound, a few sums cannot overflow.
Shape to_whole(const std::vector<double>& numbers) {
  constexpr double kBound = 0x1p53;
  Shape whole;
  for (const double number : numbers) {
    if (std::isnan(number)) refuse("a size or an index is NaN");
    whole.push_back(static_cast<std::int64_t>(std::clamp(number, -kBound, kBound)));
  }
  return whole;
}

const Attribute* find_attribute(const NodeSpec& node, const std::string& name, Attribute::Form form) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return nullptr;
  if (found->second.form != form) refuse("the attribute '{}' has the wrong type", name);
  return &found->second;
}

}  // namespace

const Value& Call::operator[](std::size_t input) const {
  if (!has(input)) refuse("input {} is missing", input);
  return *inputs_[input];
}

Values Call::all() const {
  Values values{(*this)[0]};
  for (std::size_t i = 1; i < inputs_.size(); ++i) values.push_back((*this)[i]);
  return values;
}

std::vector<double> Call::numbers(std::size_t input) const {
  if (!has(input)) return {};
  const Value& value = (*this)[input];
  if (value.known) return *value.known;
  if (value.stored == nullptr) {
    refuse("its input '{}' depends on the data or the weights, but must be known at load", node.inputs[input]);
  }
  return value.stored->numbers();
}

Shape Call::whole_numbers(std::size_t input) const { return to_whole(numbers(input)); }

double Call::number(std::size_t input, double absent) const {
  if (!has(input)) return absent;
  if ((*this)[input].count() != 1) refuse("its input '{}' must be one number", node.inputs[input]);
  return numbers(input).front();
}

std::int64_t Call::integer(const std::string& attribute, std::optional<std::int64_t> absent) const {
  const Attribute* found = find_attribute(node, attribute, Attribute::Form::integer);
  if (found == nullptr && !absent) refuse("the attribute '{}' is missing", attribute);
  return found == nullptr ? *absent : to_whole(found->array.others).front();
}

Shape Call::integers(const std::string& attribute, const Shape& absent) const {
  const Attribute* found = find_attribute(node, attribute, Attribute::Form::integers);
  return found == nullptr ? absent : to_whole(found->array.others);
}

float Call::real(const std::string& attribute, float absent) const {
  const Attribute* found = find_attribute(node, attribute, Attribute::Form::real);
  return found == nullptr ? absent : found->array.floats.front();
}

const std::string& Call::text(const std::string& attribute) const {
  const Attribute* found = find_attribute(node, attribute, Attribute::Form::text);
  if (found == nullptr) refuse("the attribute '{}' is missing", attribute);
  return found->text;
}

std::string_view Call::choice(const std::string& attribute, std::initializer_list<std::string_view> choices) const {
  const Attribute* found = find_attribute(node, attribute, Attribute::Form::text);
  const auto* chosen = found == nullptr ? choices.begin() : std::ranges::find(choices, found->text);
  if (chosen == choices.end()) {
    refuse("{} '{}' is not supported, only {}", attribute, found->text, fmt::join(std::span(choices), ", "));
  }
  return *chosen;
}

int Call::axis(std::optional<std::int64_t> absent) const {
  return axis_within(integer("axis", absent), (*this)[0].rank());
}

int axis_within(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) refuse("there is no axis {} among {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> axes_within(const Shape& axes, int rank) {
  std::vector<int> within;
  for (const std::int64_t axis : axes) {
    if (std::ranges::count(within, axis_within(axis, rank)) > 0) refuse("axis {} is named twice", axis);
    within.push_back(axis_within(axis, rank));
  }
  return within;
}

std::vector<int> axes_from(int first, int rank) {
  std::vector<int> axes;
  for (int axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

const Operator* find_operator(std::string_view type) {
  for (const auto family : {elementwise_operators(), shape_operators(), indexing_operators(), window_operators(),
                            layer_operators(), reducing_operators()}) {
    const auto found = std::ranges::find(family, type, &Operator::type);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

}  // namespace windlass::onnx
