// Einsum, as matrix products of one operand after another.

#include <algorithm>
#include <cctype>
#include <ranges>

#include "base/fail.hpp"
#include "formats/onnx/call.hpp"

namespace windlass::onnx {
namespace {

/// An ellipsis stands for the last few of these.
constexpr std::string_view kUnnamedAxes = "0123456789";

/// A value with a letter for each axis.
struct Term {
  Value value;
  std::string letters;

  Shape extents(const std::string& some) const {
    Shape shape;
    for (const char letter : some) shape.push_back(value.shape[letters.find(letter)]);
    return shape;
  }
};

std::string among(std::string letters, std::string_view others) {
  std::erase_if(letters, [&](char letter) { return others.find(letter) == std::string::npos; });
  return letters;
}

std::string apart_from(std::string letters, std::string_view others) {
  std::erase_if(letters, [&](char letter) { return others.find(letter) != std::string::npos; });
  return letters;
}

/// With `unnamed` axes in place of any ellipsis.
std::string spelt_out(std::string text, std::int64_t unnamed) {
  const auto dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  const auto is_lone_letter = [&](unsigned char it) { return std::isalpha(it) && std::ranges::count(text, it) == 1; };
  if (!std::ranges::all_of(text, is_lone_letter)) refuse("'{}' must name each axis by a letter of its own", text);
  if (dots == std::string::npos || unnamed < 0 || unnamed > std::ssize(kUnnamedAxes)) return text;
  return text.insert(dots, kUnnamedAxes.substr(kUnnamedAxes.size() - unnamed));
}

Value in_order(Builder& b, const Term& term, const std::string& order) {
  std::vector<int> axes;
  for (const char letter : order) axes.push_back(static_cast<int>(term.letters.find(letter)));
  return b.transpose(term.value, axes);
}

/// Sums over the axes that are not `needed`.
Term summed(Builder& b, const Term& term, const std::string& needed) {
  std::vector<int> axes;
  for (const char letter : apart_from(term.letters, needed))
    axes.push_back(static_cast<int>(term.letters.find(letter)));
  const std::string kept = among(term.letters, needed);
  return {b.reshape(b.sum(term.value, axes), term.extents(kept)), kept};
}

Term product(Builder& b, Term left, Term right, const std::string& needed) {
  left = summed(b, left, needed + right.letters);
  right = summed(b, right, needed + left.letters);
  const std::string shared = among(left.letters, right.letters);
  const std::string stacked = among(shared, needed);
  const std::string terms = apart_from(shared, needed);
  const std::string rows = apart_from(left.letters, shared);
  const std::string columns = apart_from(right.letters, shared);
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    Shape shape = term.extents(stacked);
    shape.insert(shape.end(), {element_count(term.extents(down)), element_count(term.extents(across))});
    return b.reshape(in_order(b, term, stacked + down + across), shape);
  };
  const Value y = b.matmul(matrices(left, rows, terms), matrices(right, terms, columns));
  Shape shape(y.shape.begin(), y.shape.end() - 2);
  std::ranges::copy(left.extents(rows), std::back_inserter(shape));
  std::ranges::copy(right.extents(columns), std::back_inserter(shape));
  return {b.reshape(y, shape), stacked + rows + columns};
}

/// Without an arrow, the unnamed axes and then the letters that occur once, in alphabetical order.
std::string result_letters(const std::string& equation, const std::string& all) {
  const std::string unnamed = among(std::string(kUnnamedAxes), all);
  if (const auto arrow = equation.find("->"); arrow != std::string::npos) {
    return spelt_out(equation.substr(arrow + 2), std::ssize(unnamed));
  }
  std::string lone = apart_from(all, unnamed);
  std::erase_if(lone, [&](char letter) { return std::ranges::count(all, letter) > 1; });
  std::ranges::sort(lone);
  return unnamed + lone;
}

}  // namespace

Values einsum(Builder& b, const Call& in) {
  constexpr std::size_t kLongestEquation = 1000;
  const std::string equation = apart_from(in.text("equation"), " ");
  if (equation.size() > kLongestEquation) refuse("its equation is past the limit of {} letters", kLongestEquation);
  std::vector<Term> operands;
  std::string all;
  for (const auto text : std::views::split(std::string_view(equation).substr(0, equation.find("->")), ',')) {
    const Value& x = in[operands.size()];
    all += operands.emplace_back(x, spelt_out({text.begin(), text.end()}, x.rank() + 3 - std::ssize(text))).letters;
    if (std::ssize(operands.back().letters) != x.rank()) refuse("'{}' does not fit {}", equation, to_string(x.shape));
  }
  const std::string result = result_letters(equation, all);
  if (operands.size() != in.all().size() || among(result, all) != result)
    refuse("'{}' does not fit the inputs", equation);

  Term y = operands.front();
  all.erase(0, y.letters.size());
  for (const Term& next : std::span(operands).subspan(1))
    y = product(b, y, next, result + all.erase(0, next.letters.size()));
  return {in_order(b, summed(b, y, result), result)};
}

}  // namespace windlass::onnx
