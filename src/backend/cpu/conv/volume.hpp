#pragma once

#include <optional>

#include "backend/cpu/conv/convolution.hpp"

namespace windlass::cpu {

/// A 3-D convolution of one group, not dilated, and for its input gradient without a stride in depth.
struct Volume {
  Convolution slice;  // what one depth tap does to one slice. Its batch counts volumes
  int depth_in = 0;
  int depth_out = 0;
  int kernel = 0;
  int stride = 0;
  int pad = 0;

  /// The same work in 2-D, on every slice that is written: the slices that it reads become channels.
  Convolution stacked() const;

  bool same_geometry(const Volume& other) const {
    return slice.same_geometry(other.slice) && depth_in == other.depth_in && kernel == other.kernel &&
           stride == other.stride && pad == other.pad;
  }
};

/// Nothing if the node is no such convolution or gradient.
std::optional<Volume> describe_volume(const Graph& graph, const Node& node);

/// Runs the kernel for `volume.stacked()` on copies.
Kernel volume_kernel(const Volume& volume, const Team& team, const ConvolutionBuilder& build);

}  // namespace windlass::cpu
