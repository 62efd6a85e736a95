#pragma once

#include <cstdint>
#include <map>

#include "train/program.hpp"

namespace windlass::testing {

using Weights = std::map<std::uint64_t, double>;

struct Example {
  bool positive = false;
  Weights features;
};

/// Rows of a few common and many rare features, labelled by a planted model. Values are 1 unless `real`.
std::vector<Example> planted_examples(int count, std::uint64_t seed, bool real = false);

std::string as_libsvm(const std::vector<Example>& examples);
double margin_of(const Example& example, const Weights& weights);

/// The distance between two models, as a share of the reference's length.
double gap(const Weights& weights, const Weights& reference);

/// The scratch folder also has `train_` as train.txt and `held_out_` as val.txt.
class Logistic : public Program {
 protected:
  Logistic();

  /// Trains on train.txt into the folder `run`, and returns the model.
  Weights train(int ranks, const std::string& run, const std::string& options) const;

  Weights model_of(const std::string& run) const;
  double validation(const std::string& run, const std::string& score) const {
    return summary(run)["validation"][score];
  }

  std::vector<Example> train_ = planted_examples(2000, 1);
  std::vector<Example> held_out_ = planted_examples(2501, 2);
};

inline constexpr std::uint64_t kBias = ~std::uint64_t{0};

}  // namespace windlass::testing
