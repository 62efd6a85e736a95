#pragma once

#include <charconv>
#include <ranges>
#include <string_view>
#include <vector>

namespace windlass {

/// Empty unless all of `text` is numbers from `least` to `most` with a separator between them.
template <typename T>
std::vector<T> numbers_in(std::string_view text, char separator, T least, T most) {
  std::vector<T> numbers;
  for (const auto part : std::views::split(text, separator)) {
    T number{};
    const auto [end, error] = std::from_chars(part.begin(), part.end(), number);
    if (error != std::errc{} || end != part.end() || !(least <= number && number <= most)) return {};
    numbers.push_back(number);
  }
  return numbers;
}

}  // namespace windlass
