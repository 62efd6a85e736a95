#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/random.hpp"
#include "base/shape.hpp"

namespace windlass {

/// How a parameter starts. Front ends reduce their formats' fillers to these.
struct Filler {
  enum class Kind : std::uint8_t {
    constant,       // a
    uniform,        // in [a, b)
    normal,         // mean a, deviation b
    unit_row_sums,  // uniform, then each slice along the first axis scaled to sum to 1
    bilinear,       // the upsampling kernel over the last two axes
  };
  Kind kind = Kind::constant;
  float a = 0;
  float b = 0;
  float density = 1;  // the share of values that are not zeroed
};

struct Parameter {
  enum class Kind : std::uint8_t {
    trained,  // in the weight arena, with its gradient at the same offset of the gradient arena
    running,  // in the buffer arena; each worker updates its own copy, and they are averaged before use
    frozen,   // in the buffer arena; never changes
  };
  std::string name;
  Shape shape;
  Kind kind = Kind::trained;
  Filler filler;
  float rate_multiplier = 1;
  float decay_multiplier = 1;
  std::int64_t offset = 0;  // in floats; set by ParameterTable::add

  std::int64_t count() const { return element_count(shape); }
};

/// A model's values: flat, unpadded and row-major, the same on every device.
struct Arenas {
  std::span<float> weights;
  std::span<float> gradients;
  std::span<float> buffers;

  std::span<float> values_of(const Parameter& parameter) const;
};

/// All parameters of a model, shared by its training and test graphs. Add them in forward order: backward then
/// finishes the gradient arena from its end, and the exchange can start on that part early.
class ParameterTable {
 public:
  /// Gives `parameter`, whose name must be new, its offset.
  Parameter add(Parameter parameter);

  /// Null if there is none. Valid until the next `add`.
  const Parameter* find(const std::string& name) const;

  const std::vector<Parameter>& all() const { return parameters_; }
  std::int64_t weight_count() const { return weight_count_; }
  std::int64_t buffer_count() const { return buffer_count_; }

  /// Runs every filler. A parameter's values depend only on the key and its name.
  void initialize(const Arenas& arenas, RandomKey key) const;

 private:
  std::vector<Parameter> parameters_;
  std::map<std::string, std::size_t> index_;
  std::int64_t weight_count_ = 0;
  std::int64_t buffer_count_ = 0;
};

}  // namespace windlass
