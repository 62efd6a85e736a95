#pragma once

// Index arithmetic that every back end shares, as plain data that a GPU kernel can take by value.

#include <cstdint>

#include "backend/maths.hpp"
#include "base/range.hpp"
#include "graph/graph.hpp"

namespace windlass {

maths::ClassScores class_scores(const Shape& scores, const op::Classes& classes);

/// A table [outer, rows, inner], from which a Gather takes [outer, picks, inner].
struct GatherGeometry {
  GatherGeometry(const Shape& table, int axis, const Tensor& indices);

  /// -1 for an index outside the table.
  WINDLASS_PORTABLE std::int64_t row_of(float index) const {
    return index >= 0 && index < static_cast<float>(rows) ? static_cast<std::int64_t>(index) : -1;
  }

  std::int64_t outer;
  std::int64_t rows;
  std::int64_t inner;
  std::int64_t picks;
};

/// One spatial axis of a pooling.
struct PoolAxis {
  int input = 1;
  int output = 1;
  int kernel = 1;
  int stride = 1;
  int pad_begin = 0;
  int pad_end = 0;

  /// Where window `o` starts, which may be in the padding, and the part of it that is inside the input.
  WINDLASS_PORTABLE int origin(int o) const { return o * stride - pad_begin; }
  WINDLASS_PORTABLE int first_inside(int o) const { return origin(o) > 0 ? origin(o) : 0; }
  WINDLASS_PORTABLE int end_inside(int o) const { return origin(o) + kernel < input ? origin(o) + kernel : input; }

  /// This axis's factor in the divisor of an average.
  WINDLASS_PORTABLE int averaged(int o, op::PoolKind kind) const {
    if (kind == op::PoolKind::average_of_inside) return end_inside(o) - first_inside(o);
    return origin(o) + kernel < input + pad_end ? kernel : input + pad_end - origin(o);
  }
};

/// Any pooling as a 3-D one, with leading axes of extent 1.
struct PoolGeometry {
  PoolGeometry(const op::Pool& pool, const Shape& input_shape);

  op::PoolKind kind;
  std::int64_t batch;
  std::int64_t channels;
  PoolAxis depth;
  PoolAxis height;
  PoolAxis width;
};

/// A Resample node's tensors as they lie in memory: [outer, from, inner] to [outer, to, inner].
struct ResampleGeometry {
  ResampleGeometry(const Graph& graph, const Node& node);

  std::int64_t outer = 1;
  std::int64_t from = 1;
  std::int64_t to = 1;
  std::int64_t inner = 1;
};

/// A Preprocess node, with any sample seen as an image.
struct PreprocessGeometry {
  PreprocessGeometry(const Graph& graph, const Node& node);

  /// Where one sample's crop lies in its raw image.
  struct Crop {
    std::int64_t top = 0;
    std::int64_t left = 0;
    bool mirrored = false;
  };

  WINDLASS_PORTABLE Crop crop_at(std::int64_t position) const {
    const RandomKey own = key.fork(position);
    const auto corner = [&](std::int64_t slack, int draw) {
      return random_crop ? static_cast<std::int64_t>(own.below(slack + 1, draw)) : slack / 2;
    };
    return {corner(raw_height - height, 0), corner(raw_width - width, 1), mirror && own.below(2, 2) == 1};
  }

  /// The row-major index, in the raw sample, of an output element.
  WINDLASS_PORTABLE std::int64_t source(const Crop& crop, std::int64_t channel, std::int64_t y, std::int64_t x) const {
    return (channel * raw_height + crop.top + y) * raw_width + crop.left + (crop.mirrored ? width - 1 - x : x);
  }

  WINDLASS_PORTABLE std::int64_t raw_count() const { return channels * raw_height * raw_width; }

  std::int64_t batch = 1;
  std::int64_t channels = 1;
  std::int64_t raw_height = 1;
  std::int64_t raw_width = 1;
  std::int64_t height = 1;
  std::int64_t width = 1;
  bool channels_last = false;
  bool mean_per_channel = false;  // else it is indexed like the raw sample
  bool random_crop = false;
  bool mirror = false;
  float scale = 1;
  RandomKey key;
};

}  // namespace windlass
