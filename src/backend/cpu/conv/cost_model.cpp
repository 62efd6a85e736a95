// The constants were fitted on AVX2 and checked on AVX-512, with bench/convolutions.cpp. They need only rank the
// methods.

#include "backend/cpu/conv/cost_model.hpp"

#include <algorithm>
#include <cmath>

#include "backend/cpu/conv/winograd_transforms.hpp"

namespace windlass::cpu {
namespace {

constexpr double kFmasPerCycle = 2;
constexpr double kPackingCycles = 2;  // per weight

constexpr double kStoreCycles = 1.5;  // per vector of results

double vectors(double channels, int lanes) { return std::ceil(channels / lanes); }

/// A product's rows pay for their sums and, whatever the depth, for their stores.
double product_cycles(double rows, double depth, double vectors) {
  const double efficiency = vectors == 1 ? 0.75 : 0.92;
  return rows * vectors * (depth / kFmasPerCycle / efficiency + kStoreCycles);
}

double pixels(const Convolution& conv) { return static_cast<double>(conv.batch * conv.out.pixels()); }

double onednn_cycles(const Convolution& conv) {
  const int lanes = widest_lanes();
  const double sources = conv.in.channels < lanes ? 1.3 * conv.in.channels : vectors(conv.in.channels, lanes) * lanes;
  const double efficiency = conv.dw != kAbsent ? 0.72 : conv.dx != kAbsent && conv.stride.x > 1 ? 0.6 : 0.82;
  const Image& target = conv.dx != kAbsent ? conv.in : conv.out;
  return pixels(conv) * conv.taps() * sources * vectors(conv.out.channels, lanes) / kFmasPerCycle / efficiency +
         kStoreCycles * static_cast<double>(conv.batch * target.pixels()) * vectors(target.channels, lanes) +
         kPackingCycles * static_cast<double>(conv.weights());
}

double direct_cycles(const Convolution& conv) {
  const bool backward = conv.dx != kAbsent;
  const int columns = backward ? conv.in.channels : conv.out.channels;
  const int lanes = lanes_for(columns);
  if (columns < lanes) return INFINITY;
  if (conv.groups() > 1 && std::min(conv.in.channels, conv.out.channels) < 4)
    return INFINITY;  // copying would dominate
  const double depth = conv.taps() * (backward ? conv.out.channels : conv.in.channels);
  const double packing = kPackingCycles * static_cast<double>(conv.weights());
  if (backward) {
    const auto rows = static_cast<double>(conv.batch * conv.in.pixels());
    return product_cycles(rows, depth / (conv.stride.y * conv.stride.x), vectors(columns, lanes)) + packing;
  }
  // The weight gradient reads its operands unpacked, and wide ones collide in the cache.
  const bool collides = conv.dw != kAbsent && std::max(conv.in.channels * conv.stride.x, columns) > 16 * lanes;
  return product_cycles(pixels(conv), depth, vectors(columns, lanes)) * (collides ? 1.4 : 1) + packing;
}

double winograd_cycles(const Convolution& conv, int tile) {
  const int lanes = winograd_lanes(conv);
  if (conv.stride != Pair{1, 1}) {
    if (conv.groups() > 1 || conv.stride.y > conv.kernel.y || conv.stride.x > conv.kernel.x) return INFINITY;
    const Convolution blocked = without_stride(conv);
    const double copies = (conv.x != kAbsent ? 1 : 0) + (conv.dx != kAbsent ? 8 : 0);  // cycles a float
    return winograd_cycles(blocked, tile) +
           copies * static_cast<double>(conv.batch * blocked.in.size() + 2 * blocked.weights());
  }
  if (!has_winograd(tile, conv.kernel)) return INFINITY;
  if (std::min(conv.in.channels, conv.out.channels) < lanes) return INFINITY;
  const bool backward = conv.dx != kAbsent;
  const Image& source = backward ? conv.out : conv.in;
  const Image& target = backward ? conv.in : conv.out;
  const double passes = backward && conv.dw != kAbsent ? 2 : 1;
  const double positions = std::pow(tile + conv.kernel.x - 1, 2);
  const auto tiles = static_cast<double>(conv.batch * ceil_div(target.height, tile) * ceil_div(target.width, tile));
  const double density = tile == 5 ? 1.4 : 1;  // a point without its negative leaves fewer zeros in the matrices
  const double transforms = density * tiles * positions *
                            (3.5 * vectors(source.channels, lanes) + passes * 2.5 * vectors(target.channels, lanes));
  const double filter_vectors = positions * source.channels * vectors(target.channels, lanes);
  const auto filter_floats = static_cast<std::int64_t>(filter_vectors) * lanes;
  const bool piecemeal = transforms_piecemeal(filter_floats, static_cast<std::int64_t>(tiles), source.channels);
  const double per_filter_vector = filter_floats <= kFilterFloatsInCache ? 4 : (piecemeal ? 1 : 2.5) * lanes;
  return transforms +
         passes * (positions * product_cycles(tiles, source.channels, vectors(target.channels, lanes)) +
                   filter_vectors * per_filter_vector + kPackingCycles * static_cast<double>(conv.weights()));
}

}  // namespace

double estimated_cycles(const Convolution& conv, ConvolutionMethod method) {
  if (const int tile = winograd_tile(method); tile > 0) return winograd_cycles(conv, tile);
  if (conv.dx != kAbsent && conv.dw != kAbsent) return INFINITY;
  return method == ConvolutionMethod::direct ? direct_cycles(conv) : onednn_cycles(conv);
}

double estimated_sparse_cycles(const Convolution& conv, std::int64_t windows) {
  if (conv.groups() > 1) return INFINITY;
  const double loads = conv.kernel.y * vectors(conv.kernel.x * conv.in.channels, sparse_gradient_lanes(conv));
  return static_cast<double>(conv.batch * windows * conv.out.channels) * (0.8 * loads + 1.5);
}

}  // namespace windlass::cpu
