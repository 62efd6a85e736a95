#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/shape.hpp"

namespace windlass {

/// An index into Graph::tensors.
using TensorId = int;

/// Stands for an optional input or output that is left out.
inline constexpr TensorId kAbsent = -1;

/// Where a tensor's elements live.
enum class Storage : std::uint8_t {
  workspace,  // computed by a node; the plan gives it an offset
  feed,       // given anew for each run; `offset` is its index in Graph::feeds
  constant,   // in `values`
  weights,    // the three arenas, at `offset`
  gradients,
  buffers,
};

/// Shapes are always written [batch, channels, spatial...]. The layout says how that lies in memory.
enum class Layout : std::uint8_t { plain, channels_last };

struct Tensor {
  std::string name;
  Shape shape;
  ElementType type = ElementType::f32;
  Storage storage = Storage::workspace;
  std::int64_t offset = 0;  // in bytes in the workspace, in floats in an arena
  Layout layout = Layout::plain;
  std::shared_ptr<const std::vector<float>> values;
  TensorId owner = kAbsent;  // once placed: the tensor, often itself, whose memory this one uses

  std::int64_t count() const { return element_count(shape); }
  std::int64_t bytes() const { return count() * static_cast<std::int64_t>(size_of(type)); }
  int rank() const { return static_cast<int>(shape.size()); }
};

}  // namespace windlass
