// BatchNorm and its gradient, each as one pass that sums and one that writes.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "backend/cpu/kernel.hpp"
#include "backend/maths.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

/// A channels-last tensor as strips of several pixels. Per-channel values are repeated to a strip's width, so that any
/// number of channels fills whole vectors and memory is read straight through.
class Strips {
 public:
  Strips(const Site& site, ScratchLayout& scratch)
      : team_(site.team),
        count_(site.input(0).count()),
        channels_(site.input(0).shape[1]),
        width_(strip_width(channels_)),
        grain_(std::max<std::int64_t>(kElementsPerThread / width_, kStripsAtOnce)),
        coefficients_(scratch.reserve(width_, kCoefficients)),
        recent_(scratch.reserve(2 * width_, team_.size())),
        totals_(scratch.reserve<double>(2 * width_, team_.size())) {}

  std::int64_t channels() const { return channels_; }
  double pixels() const { return static_cast<double>(count_) / static_cast<double>(channels_); }

  /// Fills coefficient array `slot` with `value(channel)`.
  template <typename Value>
  const float* spread(const Frame& frame, int slot, const Value& value) const {
    float* strip = coefficients_.in(frame, slot);
    for (std::int64_t c = 0; c < channels_; ++c) strip[c] = static_cast<float>(value(c));
    for (std::int64_t j = channels_; j < width_; ++j) strip[j] = strip[j - channels_];
    return strip;
  }

  /// Calls `element(i, j)` for every element i, with j its index in the coefficient arrays.
  template <typename Element>
  void for_each(const Element& element) const {
    team_.split(ceil_div(count_, width_), grain_, [&](Range strips, int) HWY_ATTR {
      const Element own = element;
      for (std::int64_t first = strips.begin * width_; first < strips.end * width_; first += width_) {
        const std::int64_t length = std::min(width_, count_ - first);
#pragma omp simd
        for (std::int64_t j = 0; j < length; ++j) own(first + j, j);
      }
    });
  }

  /// `term(i, j, b)` returns a and sets b. Gives each channel's sums of a and of a * b.
  template <typename Term>
  std::array<const double*, 2> sum(const Frame& frame, const Term& term) const {
    const std::int64_t strips = ceil_div(count_, width_);
    team_.split(strips, grain_, [&](Range own, int part) HWY_ATTR {
      float* recent = recent_.in(frame, part);
      double* totals = totals_.in(frame, part);
      std::fill_n(totals, 2 * width_, 0.0);
      for (std::int64_t s = own.begin; s < own.end; s += kStripsInFloat) {
        std::fill_n(recent, 2 * width_, 0.0F);
        add_terms({s * width_, std::min(std::min(s + kStripsInFloat, own.end) * width_, count_)}, recent, term);
        for (std::int64_t j = 0; j < 2 * width_; ++j) totals[j] += recent[j];
      }
    });
    double* totals = totals_.in(frame);
    for (int part = 1; part < team_.parts(strips, grain_); ++part) {
      std::transform(totals, totals + 2 * width_, totals_.in(frame, part), totals, std::plus());
    }
    for (double* half : {totals, totals + width_}) {
      for (std::int64_t j = width_ - 1; j >= channels_; --j) half[j - channels_] += half[j];
    }
    return {totals, totals + width_};
  }

 private:
  static constexpr int kCoefficients = 5;
  static constexpr int kStripsAtOnce = 4;
  static constexpr std::int64_t kStripsInFloat = 128;  // few enough that a float sum loses nothing that matters

  static std::int64_t strip_width(std::int64_t channels) {
    const std::int64_t whole_vectors = channels < 128 ? std::lcm<std::int64_t>(channels, kLanes) : channels;
    return round_up<std::int64_t>(64, whole_vectors);
  }

  template <typename Term>
  HWY_INLINE void add_terms(Range elements, float* sums, Term term) const {
    const std::int64_t width = width_;
    const auto add = [&](auto strips, std::int64_t first, std::int64_t length) WINDLASS_LAMBDA {
#pragma omp simd
      for (std::int64_t j = 0; j < length; ++j) {
        float sum = sums[j];
        float product_sum = sums[width + j];
        for (int s = 0; s < decltype(strips)::value; ++s) {
          float b = 0;
          const float a = term(first + s * width + j, j, b);
          sum += a;
          product_sum += a * b;
        }
        sums[j] = sum;
        sums[width + j] = product_sum;
      }
    };
    std::int64_t first = elements.begin;
    for (; first + kStripsAtOnce * width <= elements.end; first += kStripsAtOnce * width) {
      add(Int<kStripsAtOnce>(), first, width);
    }
    for (; first < elements.end; first += width) add(Int<1>(), first, std::min(width, elements.end - first));
  }

  Team team_;
  std::int64_t count_;
  std::int64_t channels_;
  std::int64_t width_;
  std::int64_t grain_;
  ScratchLayout::Part<float> coefficients_;
  ScratchLayout::Part<float> recent_;
  ScratchLayout::Part<double> totals_;
};

/// y = (x - mean) * gain + shift, before any addend and ReLU.
struct Affine {
  Affine(const Frame& frame, const Strips& strips, const float* means, const float* variances, const float* scales,
         const float* shifts, float epsilon)
      : mean(strips.spread(frame, 0, [&](auto c) { return means[c]; })),
        gain(strips.spread(frame, 1,
                           [&](auto c) { return (scales ? scales[c] : 1) / std::sqrt(variances[c] + epsilon); })),
        shift(strips.spread(frame, 2, [&](auto c) { return shifts ? shifts[c] : 0; })) {}

  /// Backward finds the ReLU's mask from this too, so it must round the same way wherever it is inlined.
  HWY_INLINE float operator()(float x, std::int64_t j) const {
    if constexpr (HWY_NATIVE_FMA) return __builtin_fmaf(x - mean[j], gain[j], shift[j]);
    return (x - mean[j]) * gain[j] + shift[j];
  }

  const float* mean;
  const float* gain;
  const float* shift;
};

template <bool kRelu, bool kAddend>
void forward(const Node& node, const Strips& strips, const Frame& frame) {
  const float* x = frame.at(node.input(0));
  const float* addend = frame.at(node.input(3));
  float* y = frame.at(node.output(0));
  float* mean = frame.at(node.output(1));
  float* variance = frame.at(node.output(2));

  // Moments about the first pixel rather than zero: a large mean then does not drown the variance.
  const float* pivot = strips.spread(frame, 0, [&](auto c) { return x[c]; });
  const auto [sums, squares] =
      strips.sum(frame, [=](std::int64_t i, std::int64_t j, float& b) WINDLASS_LAMBDA { return b = x[i] - pivot[j]; });
  for (std::int64_t c = 0; c < strips.channels(); ++c) {
    const double offset = sums[c] / strips.pixels();
    mean[c] = static_cast<float>(pivot[c] + offset);
    variance[c] = static_cast<float>(std::max(squares[c] / strips.pixels() - offset * offset, 0.0));
  }

  const Affine affine(frame, strips, mean, variance, frame.at(node.input(1)), frame.at(node.input(2)),
                      std::get<op::BatchNorm>(node.op).epsilon);
  strips.for_each([=](std::int64_t i, std::int64_t j) WINDLASS_LAMBDA {
    float value = affine(x[i], j);
    if constexpr (kAddend) value += addend[i];
    y[i] = kRelu ? maths::relu(value) : value;
  });
}

template <bool kRelu, bool kAddend>
void backward(const Node& node, const Strips& strips, const Frame& frame) {
  const float* dy = frame.at(node.input(0));
  const float* x = frame.at(node.input(1));
  const float* variance = frame.at(node.input(3));
  const float* y = frame.at(node.input(6));
  float* dx = frame.at(node.output(0));
  float* dscale = frame.at(node.output(1));
  float* dshift = frame.at(node.output(2));
  float* daddend = frame.at(node.output(3));
  const float epsilon = std::get<op::BatchNormGrad>(node.op).norm.epsilon;
  const Affine affine(frame, strips, frame.at(node.input(2)), variance, frame.at(node.input(4)),
                      frame.at(node.input(5)), epsilon);

  // Without an addend, x tells where the ReLU was open, which saves reading y.
  const auto through_relu = [=](std::int64_t i, std::int64_t j) WINDLASS_LAMBDA {
    const float gradient = dy[i];
    if constexpr (kRelu) return (kAddend ? y[i] : affine(x[i], j)) > 0 ? gradient : 0;
    return gradient;
  };
  const auto [sums, products] = strips.sum(frame, [=](std::int64_t i, std::int64_t j, float& b) WINDLASS_LAMBDA {
    b = x[i] - affine.mean[j];
    const float gradient = through_relu(i, j);
    if constexpr (kAddend) daddend[i] = gradient;
    return gradient;
  });
  for (std::int64_t c = 0; c < strips.channels(); ++c) {
    dshift[c] = static_cast<float>(sums[c]);
    dscale[c] = static_cast<float>(products[c] / std::sqrt(variance[c] + epsilon));
  }

  const double pixels = strips.pixels();
  const float* level = strips.spread(frame, 3, [&](auto c) { return sums[c] / pixels; });
  const float* slope = strips.spread(frame, 4, [&](auto c) { return products[c] / pixels / (variance[c] + epsilon); });
  strips.for_each([=](std::int64_t i, std::int64_t j) WINDLASS_LAMBDA {
    const float gradient = kAddend ? daddend[i] : through_relu(i, j);
    dx[i] = (gradient - level[j] - (x[i] - affine.mean[j]) * slope[j]) * affine.gain[j];
  });
}

auto choose_pass(const Node& node) {
  if (const auto* grad = std::get_if<op::BatchNormGrad>(&node.op)) {
    if (grad->addend) return &backward<true, true>;
    return grad->norm.relu ? &backward<true, false> : &backward<false, false>;
  }
  const bool relu = std::get<op::BatchNorm>(node.op).relu;
  if (node.input(3) != kAbsent) return relu ? &forward<true, true> : &forward<false, true>;
  return relu ? &forward<true, false> : &forward<false, false>;
}

Kernel build(const Site& site) {
  ScratchLayout scratch;
  const Strips strips(site, scratch);
  return {"strips", [=, pass = choose_pass(site.node)](const Frame& frame) { pass(site.node, strips, frame); },
          scratch.bytes()};
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);
Kernel batch_norm_kernel(const Site& site) { return HWY_DYNAMIC_DISPATCH(build)(site); }

}  // namespace windlass::cpu
#endif
