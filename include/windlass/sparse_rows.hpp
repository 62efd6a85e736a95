#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace windlass {

/// How a line of text spells a row. As in Angel, a feature has one key in all three.
enum class RowFormat : std::uint8_t {
  automatic,  // told from the first rows; refused if they could be either of the last two
  libsvm,     // label index:value index:value ...; the key is the index, which counts from 1 but may be 0
  dummy,      // label index index ...; each has the value 1 and counts from 0, so its key is one more
  dense,      // label value value ...; the keys count the columns from 1
};

/// Labelled rows of features, one after another. A row's keys are in the order of the text, and may repeat.
struct SparseRows {
  std::vector<float> labels;           // NaN for a LIBSVM row that has none
  std::vector<std::size_t> starts{0};  // row r has the features from starts[r] to starts[r + 1]
  std::vector<std::uint64_t> keys;
  std::vector<float> values;

  std::size_t size() const { return labels.size(); }

  std::span<const std::uint64_t> keys_of(std::size_t row) const {
    return std::span(keys).subspan(starts[row], starts[row + 1] - starts[row]);
  }
  std::span<const float> values_of(std::size_t row) const {
    return std::span(values).subspan(starts[row], starts[row + 1] - starts[row]);
  }

  /// Keeps the memory.
  void clear() {
    labels.clear();
    starts.resize(1);
    keys.clear();
    values.clear();
  }
};

}  // namespace windlass
