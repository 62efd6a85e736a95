#include "graph/parameters.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "base/fail.hpp"
#include "base/portable.hpp"

namespace windlass {
namespace {

/// The weight at `index` along one axis of a bilinear upsampling kernel.
float tent(std::int64_t index, std::int64_t extent) {
  const auto factor = static_cast<float>(ceil_div<std::int64_t>(extent, 2));
  return 1 - std::abs(static_cast<float>(index) - static_cast<float>(extent - 1) / 2) / factor;
}

float draw(const Parameter& parameter, RandomKey key, std::int64_t index) {
  const Filler& filler = parameter.filler;
  const RandomKey element = key.fork(index);
  if (filler.density < 1 && element.unit(2) >= filler.density) return 0;
  switch (filler.kind) {
    case Filler::Kind::constant:
      return filler.a;
    case Filler::Kind::uniform:
      return filler.a + (filler.b - filler.a) * element.unit(0);
    case Filler::Kind::normal: {
      const float radius = std::sqrt(-2 * std::log(1 - element.unit(0)));
      return filler.a + filler.b * radius * std::cos(2 * std::numbers::pi_v<float> * element.unit(1));
    }
    case Filler::Kind::unit_row_sums:
      return 1 - element.unit(0);  // never 0, so that no row sums to 0
    case Filler::Kind::bilinear: {
      expect(parameter.shape.size() >= 2, "a bilinear kernel has two axes");
      const auto width = parameter.shape.rbegin()[0];
      const auto height = parameter.shape.rbegin()[1];
      return tent(index % width, width) * tent(index / width % height, height);
    }
  }
  return 0;
}

void scale_rows_to_unit_sum(std::span<float> values, std::size_t rows) {
  const std::size_t width = values.size() / rows;
  for (std::size_t i = 0; i < rows; ++i) {
    const auto row = values.subspan(i * width, width);
    const auto sum = static_cast<float>(std::accumulate(row.begin(), row.end(), 0.0));
    for (float& value : row) value /= sum;
  }
}

}  // namespace

std::span<float> Arenas::values_of(const Parameter& parameter) const {
  return (parameter.kind == Parameter::Kind::trained ? weights : buffers).subspan(parameter.offset, parameter.count());
}

Parameter ParameterTable::add(Parameter parameter) {
  expect(index_.emplace(parameter.name, parameters_.size()).second, "parameter names are unique");
  auto& used = parameter.kind == Parameter::Kind::trained ? weight_count_ : buffer_count_;
  parameter.offset = std::exchange(used, used + parameter.count());
  return parameters_.emplace_back(std::move(parameter));
}

const Parameter* ParameterTable::find(const std::string& name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &parameters_[found->second];
}

void ParameterTable::initialize(const Arenas& arenas, RandomKey key) const {
  for (const Parameter& parameter : parameters_) {
    const auto values = arenas.values_of(parameter);
    const RandomKey own = key.fork(parameter.name);
    for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = draw(parameter, own, i);
    if (parameter.filler.kind == Filler::Kind::unit_row_sums) {
      scale_rows_to_unit_sum(values, parameter.shape.empty() ? 1 : parameter.shape[0]);
    }
  }
}

}  // namespace windlass
