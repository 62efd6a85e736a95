#pragma once

#include <algorithm>
#include <vector>

namespace windlass::report {

struct Point {
  double x = 0;
  double y = 0;
};

using Curve = std::vector<Point>;

/// 0 of none.
inline double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace windlass::report
