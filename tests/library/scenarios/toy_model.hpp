#pragma once

#include <array>
#include <cmath>
#include <numeric>

#include "scenarios.hpp"

/// Least squares on a shared pair of weights plus a pair of the sample's group.
namespace scenarios::toy {

inline constexpr std::int64_t kSamples = 50;
inline constexpr std::int64_t kHeldOut = 23;
inline constexpr int kGroups = 7;

inline windlass::Key key_of(std::int64_t sample) { return windlass::Key{1} << (9U * (sample % kGroups)); }

inline std::array<double, 2> input_of(std::int64_t sample) { return {1, std::sin(static_cast<double>(sample))}; }

inline double target_of(std::int64_t sample) {
  return 0.2 * static_cast<double>(sample % kGroups) - 2 * input_of(sample)[1];
}

template <typename Pair>
double error_of(std::int64_t sample, const Pair& shared, const Pair& own) {
  return shared[0] + own[0] + (shared[1] + own[1]) * input_of(sample)[1] - target_of(sample);
}

/// Each sample looks its row up by itself, so a step asks for some rows several times.
inline double sum_of_losses(const windlass::Minibatch& batch, std::int64_t first_sample) {
  double sum = 0;
  for (const std::int64_t number : batch.samples) {
    const std::int64_t sample = first_sample + number;
    const auto rows = batch.look_up(0, std::array{key_of(sample)});
    const double error = error_of(sample, batch.weights, rows.weights[0]);
    sum += error * error / 2;
    for (std::size_t i = 0; i < batch.gradient.size(); ++i) {
      batch.gradient[i] += static_cast<float>(error * input_of(sample)[i]);
      rows.gradients[0][i] += static_cast<float>(error * input_of(sample)[i]);
    }
  }
  return sum;
}

inline windlass::UserModel model() {
  return {.name = "toy",
          .samples = kSamples,
          .weights = 2,
          .embeddings = {{"groups", 2}},
          .initialize = [](std::span<float> weights) { weights[1] = 0.5; },
          .gradient = [](const windlass::Minibatch& batch) { return sum_of_losses(batch, 0); },
          .validate =
              [](const windlass::Minibatch& batch) {
                const auto numbers = std::reduce(batch.samples.begin(), batch.samples.end());
                return windlass::NamedValues{{"loss", sum_of_losses(batch, kSamples)},
                                             {"number", static_cast<double>(numbers)}};
              },
          .validation_samples = kHeldOut};
}

/// The dense weights, then those of each group.
inline std::vector<float> all_weights(const windlass::TrainingResult& result) {
  std::vector<float> weights = result.weights;
  const std::vector<float> rows = result.embeddings.at(0).entries().values;
  weights.insert(weights.end(), rows.begin(), rows.end());
  return weights;
}

inline bool are_close(std::span<const float> a, std::span<const float> b) {
  return std::ranges::equal(a, b, [](float x, float y) { return std::abs(x - y) < 2e-5; });
}

}  // namespace scenarios::toy
