#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/shape.hpp"
#include "data/arrays/array_options.hpp"
#include "data/arrays/array_syntax.hpp"
#include "data/arrays/stored_arrays.hpp"

namespace windlass::arrays {

/// Consecutive values of an input, which come from one box of one stored field.
struct Piece {
  std::size_t stored = 0;
  Box box;  // before any crop
  std::int64_t steps_later = 0;
  bool validity = false;
};

struct Input {
  Field field;
  std::vector<Piece> pieces;
  bool on_the_grid = false;  // so it is cropped and flipped
  Normalization normalization;
};

/// What to read for each sample, worked out from the options and the stored shapes.
struct ArrayPlan {
  std::vector<Input> inputs;
  Shape grid;                          // the last extents of the first input, as far back as crops and flips reach
  Shape patch;                         // as many
  std::vector<std::size_t> flippable;  // axes of the grid
  Range steps;                         // that a sample reads, relative to its own row
};

/// Each of `names` by its bindings, or else from the dataset of its name. With no names, the inputs that are bound.
std::vector<Binding> bindings_of(std::vector<std::string> names, const ArrayOptions& options);

/// Each once, in order.
std::vector<std::string> datasets_of(const std::vector<Binding>& bindings);

/// `stored` has the bindings' datasets. `file` is for messages.
ArrayPlan plan_arrays(const std::vector<Binding>& bindings, const std::vector<Field>& stored,
                      const ArrayOptions& options, const std::string& file);

}  // namespace windlass::arrays
