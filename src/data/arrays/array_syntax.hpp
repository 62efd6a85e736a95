#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/range.hpp"
#include "base/shape.hpp"

// What the values of ArrayOptions mean. Each function refuses a text that it does not take.
namespace windlass::arrays {

/// INPUT=[valid:]DATASET[[CHANNELS]][@STEPS]
struct Binding {
  static constexpr std::int64_t kToTheEnd = -1;

  std::string text;
  std::string input;
  std::string dataset;
  std::vector<Range> channels;  // empty if none were chosen
  std::int64_t steps_later = 0;
  bool validity = false;  // 1 where the dataset has a value, and 0 where it is missing
};

/// INPUT=MEANS:DEVIATIONS
struct Normalization {
  std::string input;
  std::vector<float> means;
  std::vector<float> deviations;
};

Binding parse_binding(const std::string& text);
Normalization parse_normalization(const std::string& text);

/// Both are empty for an empty text.
Shape parse_patch(const std::string& text);
std::vector<std::int64_t> parse_flip(const std::string& text);

}  // namespace windlass::arrays
