#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/net.hpp"

namespace windlass {

/// A count of 0 divides by 1.
inline double per_count(double sum, double count) { return count > 0 ? sum / count : sum; }

/// One output of a model, over all workers.
struct Score {
  std::string name;
  Metric::Kind kind = Metric::Kind::other;
  double sum = 0;
  double count = 0;

  double value() const { return per_count(sum, count); }
};

/// The result of a pass over held-out samples.
struct Scores {
  std::int64_t samples = 0;
  double loss = 0;  // the weighted sum of the outputs that training minimises
  std::vector<Score> outputs;
};

/// "accuracy 0.8812, loss 0.3301"
std::string to_string(const Scores& scores);

}  // namespace windlass
