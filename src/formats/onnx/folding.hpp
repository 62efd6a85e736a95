#pragma once

// Arithmetic at load, on row-major numbers. It is in double precision, which holds any extent exactly.

#include <vector>

#include "graph/ops.hpp"
#include "graph/resampling.hpp"

namespace windlass::onnx::folding {

struct Numbers {
  const Shape& shape;
  const std::vector<double>& values;
};

std::vector<double> unary(const op::Unary& unary, std::vector<double> values);

/// All ranks are equal.
std::vector<double> binary(op::BinaryFunction function, const Shape& shape, Numbers a, Numbers b);
std::vector<double> sum(const Shape& shape, Numbers x);
std::vector<double> transpose(const Shape& shape, const std::vector<int>& axes, Numbers x);

std::vector<double> resample(int axis, std::int64_t extent, const std::vector<Tap>& taps, Numbers x);
std::vector<double> concat(int axis, const std::vector<Numbers>& parts);

}  // namespace windlass::onnx::folding
