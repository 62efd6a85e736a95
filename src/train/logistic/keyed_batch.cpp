#include "train/logistic/keyed_batch.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fail.hpp"
#include "optim/sparse_rule.hpp"

namespace windlass {
namespace {

constexpr std::size_t kMostFeatures = std::size_t{1} << 30U;
constexpr std::size_t kLookAhead = 16;

void check_label(float label, const SparseText& text, std::int64_t row) {
  if (label == 0 || std::abs(label) == 1) return;
  if (std::isnan(label)) refuse("{}: the row has no label", text.locate(row));
  refuse("{}: the label is {}, but logistic regression needs 0 and 1, or -1 and +1", text.locate(row), label);
}

}  // namespace

float probability(float margin) { return 1 / (1 + std::exp(-margin)); }

double log_loss(float margin, bool positive) {
  return std::max(positive ? -margin : margin, 0.0F) + std::log1p(std::exp(-std::abs(margin)));
}

void KeyedBatch::read(const SparseText& text, std::span<const std::int64_t> rows, Labels labels) {
  rows_.clear();
  text.read(rows, rows_);
  for (std::size_t row = 0; labels == Labels::required && row < size(); ++row)
    check_label(rows_.labels[row], text, rows[row]);
  if (rows_.keys.size() > kMostFeatures) refuse("a batch has over 2^30 features: lower --batch");
  number_keys();
  if (std::ranges::count(keys(), SparseRule::kBiasKey) == 1) return;
  const std::size_t feature = std::ranges::find(rows_.keys, SparseRule::kBiasKey) - rows_.keys.begin();
  const auto row = std::ranges::upper_bound(rows_.starts, feature) - rows_.starts.begin() - 1;
  refuse("{}: the index {} is kept for the bias", text.locate(rows[row]), SparseRule::kBiasKey);
}

// A hash table of indices into `keys_`, where 0 is free. Whether a key is new cannot be predicted, so nothing branches
// on it.
void KeyedBatch::number_keys() {
  const std::size_t features = rows_.keys.size();
  thread_local std::vector<std::uint32_t> table;
  table.assign(std::bit_ceil(2 * features + 2), 0);
  places_.resize(features);
  if (keys_.size() < features + 3) keys_.resize(features + 3);

  std::uint32_t* const slots = table.data();
  std::uint32_t* const places = places_.data();
  std::uint64_t* const keys = keys_.data();
  const std::uint64_t* const given = rows_.keys.data();
  const std::size_t mask = table.size() - 1;
  const int shift = std::countl_zero(mask);
  for (std::size_t i = 0; i < features; ++i)
    places[i] = ((given[i] ^ (given[i] >> 29U)) * 0x9e3779b97f4a7c15U) >> shift;

  std::uint32_t count = 2;
  keys[1] = SparseRule::kBiasKey;
  for (std::size_t i = 0; i < features; ++i) {
    __builtin_prefetch(&slots[places[std::min(i + kLookAhead, features - 1)]]);
    std::size_t slot = places[i];
    while (std::min<std::uint64_t>(slots[slot], keys[slots[slot]] ^ given[i]) != 0) slot = (slot + 1) & mask;
    const std::uint32_t is_new = slots[slot] == 0 ? 1 : 0;
    const std::uint32_t index = slots[slot] | (count & -is_new);
    slots[slot] = index;
    places[i] = index - 1;
    keys[count] = given[i];
    count += is_new;
  }
  count_ = count;
}

float KeyedBatch::margin(std::size_t row, const float* weights) const {
  // Two sums, so that one addition need not wait for the last.
  float even = weights[0];
  float odd = 0;
  std::size_t i = rows_.starts[row];
  const std::size_t end = rows_.starts[row + 1];
  for (; i + 1 < end; i += 2) {
    even += weights[places_[i]] * rows_.values[i];
    odd += weights[places_[i + 1]] * rows_.values[i + 1];
  }
  return even + odd + (i < end ? weights[places_[i]] * rows_.values[i] : 0);
}

void KeyedBatch::predict(std::span<const float> weights, std::vector<float>& margins) const {
  margins.resize(size());
  for (std::size_t row = 0; row < size(); ++row) margins[row] = margin(row, weights.data());
}

double KeyedBatch::differentiate(std::span<const float> weights, bool magnitudes, std::vector<float>& inputs) const {
  const std::size_t stride = magnitudes ? 2 : 1;
  inputs.assign(keys().size() * stride, 0);
  float* const sums = inputs.data();
  const float* const values = rows_.values.data();
  double loss = 0;
  for (std::size_t row = 0; row < size(); ++row) {
    const float odds = margin(row, weights.data());
    const bool positive = rows_.labels[row] > 0;
    loss += log_loss(odds, positive);
    const float error = probability(odds) - (positive ? 1.0F : 0.0F);
    sums[0] += error;
    for (std::size_t i = rows_.starts[row]; i < rows_.starts[row + 1]; ++i)
      sums[places_[i] * stride] += error * values[i];
  }
  if (!magnitudes) return loss;
  sums[1] = 1;
  for (std::size_t i = 0; i < places_.size(); ++i) {
    float& largest = sums[2 * std::size_t{places_[i]} + 1];
    largest = std::max(largest, std::abs(values[i]));
  }
  return loss;
}

}  // namespace windlass
