#pragma once

#include <cstdint>
#include <optional>

#include "backend/cpu/kernel.hpp"
#include "backend/cpu/vector_width.hpp"

namespace windlass::cpu {

/// One sample of a channels-last tensor, or one group of its channels.
struct Image {
  int height = 0;
  int width = 0;
  int channels = 0;
  int pitch = channels;  // between pixels

  std::int64_t pixels() const { return std::int64_t{height} * width; }
  std::int64_t row() const { return std::int64_t{width} * pitch; }
  std::int64_t size() const { return pixels() * pitch; }
  bool operator==(const Image&) const = default;
};

struct Pair {
  int y = 0;
  int x = 0;

  bool operator==(const Pair&) const = default;
};

/// A convolution of the kind that our own kernels take: 1-D or 2-D, not dilated, with samples and filters that 32-bit
/// offsets can reach. Its images and weights are those of one group. It names the tensors of whichever passes are
/// wanted; the others are kAbsent.
struct Convolution {
  std::int64_t batch = 0;
  Image in;
  Image out;
  Pair kernel;
  Pair stride;
  Pair pad;  // before; the padding after follows from the sizes

  TensorId x = kAbsent;
  TensorId w = kAbsent;
  TensorId bias = kAbsent;
  TensorId y = kAbsent;
  bool relu = false;
  TensorId dy = kAbsent;
  TensorId addend = kAbsent;
  TensorId dx = kAbsent;
  TensorId dw = kAbsent;

  int taps() const { return kernel.y * kernel.x; }
  int groups() const { return in.pitch / in.channels; }
  std::int64_t weights() const { return std::int64_t{taps()} * in.channels * out.channels; }
  std::vector<TensorId> streamed() const { return {x, y, dy, addend, dx}; }
  std::vector<TensorId> whole() const { return {w, bias, dw}; }

  bool same_geometry(const Convolution& other) const {
    return in == other.in && out == other.out && kernel == other.kernel && stride == other.stride && pad == other.pad;
  }
};

inline constexpr std::int64_t kFilterFloatsInCache = 1 << 19;

/// Whether each thread takes samples of its own. Large filters are better shared out: every thread would otherwise
/// fetch all of them, and keep a whole gradient.
inline bool streams_samples(const Convolution& conv, std::int64_t filter_floats, const Team& team) {
  return divides_well(conv.batch, team) && (filter_floats <= kFilterFloatsInCache || team.size() == 1);
}

inline constexpr std::int64_t kMostTilesAtOnce = 192;

/// With large filters and few tiles, Winograd takes all tiles as one block and transforms each piece of the filters
/// just before its one use, so that they never travel to memory and back.
inline bool transforms_piecemeal(std::int64_t filter_floats, std::int64_t tiles, std::int64_t source_channels) {
  return filter_floats > kFilterFloatsInCache && tiles <= kMostTilesAtOnce && tiles * source_channels <= 32768;
}

/// Nothing if the node is no such convolution or gradient.
std::optional<Convolution> describe_convolution(const Graph& graph, const Node& node);

/// A convolution with a stride, as one without: each `stride` x `stride` pixels become the channels of one.
Convolution without_stride(const Convolution& conv);

/// Makes a kernel for one group of a convolution.
using ConvolutionBuilder = std::function<Kernel(const Convolution&)>;

/// Runs that kernel on each group where it lies.
Kernel grouped_kernel(const Convolution& conv, const ConvolutionBuilder& build);

/// Runs the kernel for `without_stride(conv)` on rearranged copies.
Kernel unstrided_kernel(const Convolution& conv, const Team& team, const ConvolutionBuilder& build);

/// One pass, as a matrix product over the image's patches. The tensor written, or dy for the weight gradient, must have
/// at least a vector of channels.
Kernel direct_kernel(const Convolution& conv, const Team& team);

/// One pass, or both backward passes at once, in tiles of `tile` x `tile` pixels. Needs stride 1, a kernel for which
/// `has_winograd` holds, and at least a vector of channels on both sides.
Kernel winograd_kernel(const Convolution& conv, int tile, const Team& team);

/// A max-pool's gradient and the weight gradient of the convolution before it, of one group, from the maxima alone.
Kernel sparse_weight_gradient_kernel(const Convolution& conv, const Site& pool_gradient);

inline int sparse_gradient_lanes(const Convolution& conv) {
  return lanes_for(std::int64_t{conv.kernel.x} * conv.in.channels);
}

}  // namespace windlass::cpu
