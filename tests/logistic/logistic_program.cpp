#include "logistic/logistic_program.hpp"

#include <fmt/format.h>

#include <cmath>
#include <random>

#include "checkpoint/checkpoint.hpp"

namespace windlass::testing {

std::vector<Example> planted_examples(int count, std::uint64_t seed, bool real) {
  std::mt19937_64 random(seed);
  const auto uniform = [&] { return static_cast<double>(random() % 1024) / 1024; };
  std::vector<Example> examples(count);
  for (Example& example : examples) {
    for (auto features = 2 + random() % 8; features > 0; --features) {
      const auto rank = static_cast<std::uint64_t>(std::pow(300, uniform()));
      example.features[rank * rank * rank * rank * rank * rank] = real ? 0.25 + uniform() : 1;
    }
    double margin = -0.5;
    for (const auto& [key, value] : example.features) margin += 2 * std::sin(static_cast<double>(key % 101)) * value;
    example.positive = uniform() < 1 / (1 + std::exp(-margin));
  }
  return examples;
}

std::string as_libsvm(const std::vector<Example>& examples) {
  std::string text;
  for (const Example& example : examples) {
    text += example.positive ? "1" : "0";
    for (const auto& [key, value] : example.features) text += fmt::format(" {}:{}", key, value);
    text += '\n';
  }
  return text;
}

double margin_of(const Example& example, const Weights& weights) {
  const auto weight = [&](std::uint64_t key) { return weights.contains(key) ? weights.at(key) : 0; };
  double margin = weight(kBias);
  for (const auto& [key, value] : example.features) margin += weight(key) * value;
  return margin;
}

double gap(const Weights& weights, const Weights& reference) {
  Weights difference = weights;
  double length = 0;
  for (const auto& [key, value] : reference) {
    difference[key] -= value;
    length += value * value;
  }
  double distance = 0;
  for (const auto& [key, value] : difference) distance += value * value;
  return std::sqrt(distance / length);
}

Logistic::Logistic() {
  folder_.write("train.txt", as_libsvm(train_));
  folder_.write("val.txt", as_libsvm(held_out_));
}

Weights Logistic::train(int ranks, const std::string& run, const std::string& options) const {
  const char* data = options.find("--data") == std::string::npos ? "--data train.txt" : "";
  succeed(ranks, fmt::format("train --net logistic {} --out {} {}", data, run, options));
  return model_of(run);
}

Weights Logistic::model_of(const std::string& run) const {
  Weights weights;
  Checkpoint::open(folder_ / run / "model").read_rows("table", {}, [&](auto keys, auto rows) {
    for (std::size_t i = 0; i < keys.size(); ++i) weights[keys[i]] = reinterpret_cast<const float*>(rows.data())[i];
  });
  return weights;
}

}  // namespace windlass::testing
