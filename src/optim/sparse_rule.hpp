#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace windlass {

/// Updates one weight of a sparse linear model, when its key is in a batch. Each rule minimises the mean loss plus
/// l1 |w| + l2 w^2 / 2; the penalties of the steps that a key missed are made up when it is next read.
///
/// A key's row starts as zeros. It has the weight (FTRL: z), and as far as they are needed the sum of the squared
/// gradients, the feature's scale, and the step of the last update.
struct SparseRule {
  enum class Kind : std::uint8_t { sgd, adagrad, ftrl };

  /// Its weight has no penalty.
  static constexpr std::uint64_t kBiasKey = ~std::uint64_t{0};

  Kind kind = Kind::adagrad;
  bool scaled = false;  // AdaGrad and FTRL measure each feature in units of its largest magnitude so far
  float rate = 0;
  float l1 = 0;
  float l2 = 0;
  float batch = 1;  // the samples whose gradients a step sums

  int width() const { return stamp_at() + (stamped() ? 1 : 0); }
  int scale_at() const { return kind == Kind::sgd ? 1 : 2; }

  /// An update's input is the gradient, summed over the samples, and if `scaled` the feature's largest magnitude.
  int input_width() const { return scaled ? 2 : 1; }

  /// After `steps` steps.
  float weight(std::uint64_t key, const float* row, std::int64_t steps) const {
    if (kind != Kind::ftrl && !penalised()) return row[0];
    if (scaled && row[2] == 0) return row[0];  // never updated
    const float samples = key == kBiasKey ? 0 : batch;
    if (kind == Kind::ftrl) {
      const float seen = samples * static_cast<float>(steps);
      return shrunk(-row[0], l1 * seen) / (inertia(row) + l2 * seen);
    }
    const double missed = std::max(0.0, static_cast<double>(steps) - row[stamp_at()]);
    const double pull = samples / inertia(row);
    if (l2 * pull == 0) return shrunk(row[0], static_cast<float>(missed * pull * l1));
    // Each step takes pull * l1 off, and divides by 1 + pull * l2.
    const double lost = -std::expm1(-missed * std::log1p(pull * l2));
    return shrunk(static_cast<float>(row[0] * (1 - lost)), static_cast<float>(lost * l1 / l2));
  }

  /// Takes step `step`, from 0, with the gradient times `factor`.
  void update(std::uint64_t key, float* row, const float* input, float factor, std::int64_t step) const {
    const float gradient = input[0] * factor;
    float current = weight(key, row, step);
    if (scaled && input[1] > row[2]) current = rescale(row, current, input[1]);
    if (scaled && row[2] == 0) return;
    const float before = kind == Kind::ftrl ? inertia(row) : 0;
    if (kind != Kind::sgd) row[1] += gradient * gradient;
    row[0] =
        kind == Kind::ftrl ? row[0] + gradient - (inertia(row) - before) * current : current - gradient / inertia(row);
    if (stamped()) row[stamp_at()] = std::max(row[stamp_at()], static_cast<float>(step));
  }

  /// Makes up the penalties of the steps before `step`, which changes no later weight.
  void catch_up(std::uint64_t key, float* row, std::int64_t step) const {
    if (!stamped()) return;
    row[0] = weight(key, row, step);
    row[stamp_at()] = std::max(row[stamp_at()], static_cast<float>(step));
  }

  /// Gives a new row a weight to start from.
  void start(float* row, float first_weight) const {
    row[0] = kind == Kind::ftrl && !scaled ? -first_weight * inertia(row) : first_weight;
  }

 private:
  bool penalised() const { return l1 > 0 || l2 > 0; }
  bool stamped() const { return penalised() && kind != Kind::ftrl; }
  int stamp_at() const { return scale_at() + (scaled ? 1 : 0); }

  static float shrunk(float value, float amount) {
    return std::copysign(std::max(std::abs(value) - amount, 0.0F), value);
  }

  /// A gradient, divided by this, is a step.
  float inertia(const float* row) const {
    if (kind == Kind::sgd) return batch / rate;
    const float unit = scaled ? row[2] : 1;
    return unit * (unit + std::sqrt(row[1])) / rate;
  }

  /// The weight shrinks as its unit grows, so the largest value adds to the prediction what the last largest did.
  float rescale(float* row, float current, float unit) const {
    const bool first = row[2] == 0;
    const float kept = first ? 1 : row[2] / unit;
    const float before = first ? -1 : inertia(row);
    row[2] = unit;
    if (kind == Kind::ftrl) row[0] *= kept * inertia(row) / before;
    return current * kept;
  }
};

}  // namespace windlass
