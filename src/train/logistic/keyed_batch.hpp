#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/sparse_text.hpp"

namespace windlass {

/// Some rows of text, and each of their keys once.
class KeyedBatch {
 public:
  enum class Labels : std::uint8_t { required, optional };

  /// Refuses a broken row, and a required label that is not 0, 1 or -1, by file and line.
  void read(const SparseText& text, std::span<const std::int64_t> rows, Labels labels);

  std::size_t size() const { return rows_.size(); }
  const SparseRows& rows() const { return rows_; }

  /// The bias's is the first.
  std::span<const std::uint64_t> keys() const { return std::span(keys_).subspan(1, count_ - 1); }

  /// Each row's log odds, given the weights of `keys`.
  void predict(std::span<const float> weights, std::vector<float>& margins) const;

  /// Returns the sum of the rows' log losses. `inputs` gets its gradient by each key's weight, which with
  /// `magnitudes` is followed by that key's largest magnitude.
  double differentiate(std::span<const float> weights, bool magnitudes, std::vector<float>& inputs) const;

 private:
  void number_keys();
  float margin(std::size_t row, const float* weights) const;

  SparseRows rows_;
  std::vector<std::uint32_t> places_;  // of each feature's key in `keys()`
  std::vector<std::uint64_t> keys_;    // from index 1 to `count_`
  std::uint32_t count_ = 1;
};

float probability(float margin);
double log_loss(float margin, bool positive);

}  // namespace windlass
