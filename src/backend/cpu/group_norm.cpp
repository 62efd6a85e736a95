// GroupNorm and its gradient. Each takes two passes over one sample at a time, the second from cache.

#include <algorithm>
#include <cmath>
#include <memory>

#include "backend/cpu/kernel.hpp"
#include "backend/maths.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/group_norm.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

/// What both directions share. `scale` is the index of that input, which the shift follows.
class Groups {
 public:
  Groups(const Site& site, const op::GroupNorm& norm, std::size_t scale)
      : node_(site.node),
        norm_(norm),
        channels_(site.input(0).shape[1]),
        pixels_(site.input(0).count() / site.input(0).shape[0] / channels_),
        width_(channels_ / norm.groups),
        scale_(node_.input(scale)),
        shift_(node_.input(scale + 1)),
        affine_(scratch.reserve(channels_, 2)),
        arrays_(scratch.reserve(channels_, kArrays * site.team.size())) {}

  void fetch_affine(const Frame& frame) const {
    for (std::int64_t c = 0; c < channels_; ++c) {
      affine_.in(frame, 0)[c] = scale_ == kAbsent ? 1 : frame.at(scale_)[c];
      affine_.in(frame, 1)[c] = shift_ == kAbsent ? 0 : frame.at(shift_)[c];
    }
  }

  ScratchLayout scratch;

 protected:
  /// A thread's arrays with a value for each channel.
  enum Array : std::uint8_t { centre, spread, first_part, second_part, first_sum, second_sum, scale_sum, shift_sum };
  static constexpr int kArrays = 8;

  float* own(const Frame& frame, int slot, Array array) const { return arrays_.in(frame, slot * kArrays + array); }
  std::int64_t sample_size() const { return pixels_ * channels_; }
  float group_size() const { return static_cast<float>(pixels_ * width_); }

  HWY_INLINE void fill_group(float* array, std::int64_t group, float value) const {
    std::fill_n(array + group * width_, width_, value);
  }

  /// The sum over a group's channels.
  template <typename Term>
  HWY_INLINE float sum_group(std::int64_t group, const Term& term) const {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (std::int64_t c = group * width_; c < (group + 1) * width_; ++c) sum += term(c);
    return sum;
  }

  template <typename Element>
  HWY_INLINE void for_each(Range pixels, const Element element) const {
    const std::int64_t channels = channels_;
    for (std::int64_t i = pixels.begin * channels; i < pixels.end * channels; i += channels) {
#pragma omp simd
      for (std::int64_t c = 0; c < channels; ++c) element(i + c, c);
    }
  }

  /// `term(i, c, b)` returns a and sets b. Leaves each channel's sums of a and of a * b in first_sum and second_sum.
  template <typename Term>
  HWY_INLINE void sum_channels(const Frame& frame, int slot, const Term term) const {
    constexpr std::int64_t kPixelsAtOnce = 256;  // few enough that a float sum loses nothing that matters
    float* firsts = own(frame, slot, first_sum);
    float* seconds = own(frame, slot, second_sum);
    for (std::int64_t pixel = 0; pixel < pixels_; pixel += kPixelsAtOnce) {
      float* first = pixel == 0 ? firsts : own(frame, slot, first_part);
      float* second = pixel == 0 ? seconds : own(frame, slot, second_part);
      std::fill_n(first, channels_, 0.0F);
      std::fill_n(second, channels_, 0.0F);
      for_each({pixel, std::min(pixel + kPixelsAtOnce, pixels_)}, [=](std::int64_t i, std::int64_t c) WINDLASS_LAMBDA {
        float b = 0;
        const float a = term(i, c, b);
        first[c] += a;
        second[c] += a * b;
      });
      if (pixel == 0) continue;
      add_to(firsts, first);
      add_to(seconds, second);
    }
  }

  HWY_INLINE void add_to(float* sums, const float* terms) const {
    for_each({0, 1}, [=](std::int64_t, std::int64_t c) WINDLASS_LAMBDA { sums[c] += terms[c]; });
  }

  const Node& node_;
  op::GroupNorm norm_;
  std::int64_t channels_;
  std::int64_t pixels_;
  std::int64_t width_;  // the channels of one group
  TensorId scale_;
  TensorId shift_;
  ScratchLayout::Part<float> affine_;
  ScratchLayout::Part<float> arrays_;
};

template <op::UnaryFunction kActivation>
class Forward : public Groups {
 public:
  explicit Forward(const Site& site) : Groups(site, site.op<op::GroupNorm>(), 1) {}

  Kernel describe() const {
    return {.streamed = {node_.input(0), node_.output(0), node_.output(1), node_.output(2)}, .whole = {scale_, shift_}};
  }

  void begin(const Frame& frame) const { fetch_affine(frame); }

  void run(const Frame& frame) const {
    frame.team.split(frame.samples, kElementsPerThread / sample_size(), [&](Range samples, int slot) HWY_ATTR {
      for (std::int64_t n = samples.begin; n < samples.end; ++n) normalise(frame, n, slot);
    });
  }

 private:
  void normalise(const Frame& frame, std::int64_t n, int slot) const {
    const float* x = frame.at(node_.input(0)) + n * sample_size();
    float* means = own(frame, slot, centre);
    float* factors = own(frame, slot, spread);
    // Sums about one of the group's values rather than about zero: a large mean then does not drown the variance.
    for (std::int64_t g = 0; g < norm_.groups; ++g) fill_group(means, g, x[g * width_]);
    sum_channels(frame, slot,
                 [=](std::int64_t i, std::int64_t c, float& b) WINDLASS_LAMBDA { return b = x[i] - means[c]; });
    for (std::int64_t g = 0; g < norm_.groups; ++g) {
      const auto mean_of = [&](const float* sums) WINDLASS_LAMBDA {
        return sum_group(g, [=](std::int64_t c) WINDLASS_LAMBDA { return sums[c]; }) / group_size();
      };
      const float offset = mean_of(own(frame, slot, first_sum));
      const float variance = maths::relu(mean_of(own(frame, slot, second_sum)) - offset * offset);
      fill_group(means, g, frame.at(node_.output(1))[n * norm_.groups + g] = x[g * width_] + offset);
      fill_group(factors, g, frame.at(node_.output(2))[n * norm_.groups + g] = 1 / std::sqrt(variance + norm_.epsilon));
    }
    const float* scale = affine_.in(frame, 0);
    const float* shift = affine_.in(frame, 1);
    float* y = frame.at(node_.output(0)) + n * sample_size();
    const maths::Unary<kActivation> activate{norm_.activation.alpha};
    for_each({0, pixels_}, [=](std::int64_t i, std::int64_t c) WINDLASS_LAMBDA {
      y[i] = activate((x[i] - means[c]) * factors[c] * scale[c] + shift[c]);
    });
  }
};

template <op::UnaryFunction kActivation>
class Backward : public Groups {
 public:
  explicit Backward(const Site& site)
      : Groups(site, site.op<op::GroupNormGrad>().norm, 4), threads_(site.team.size()) {}

  Kernel describe() const {
    return {.streamed = {node_.input(0), node_.input(1), node_.input(2), node_.input(3), node_.output(0)},
            .whole = {scale_, shift_, node_.output(1), node_.output(2)}};
  }

  void begin(const Frame& frame) const {
    fetch_affine(frame);
    for (int slot = 0; slot < threads_; ++slot) {
      for (const Array sums : {scale_sum, shift_sum}) std::fill_n(own(frame, slot, sums), channels_, 0.0F);
    }
  }

  void run(const Frame& frame) const {
    frame.team.split(frame.samples, kElementsPerThread / sample_size(), [&](Range samples, int slot) HWY_ATTR {
      for (std::int64_t n = samples.begin; n < samples.end; ++n) differentiate(frame, n, slot);
    });
  }

  void end(const Frame& frame) const {
    for (const auto& [sums, output] : {std::pair(scale_sum, 1), std::pair(shift_sum, 2)}) {
      float* total = frame.at(node_.output(output));
      std::copy_n(own(frame, 0, sums), channels_, total);
      for (int slot = 1; slot < threads_; ++slot) add_to(total, own(frame, slot, sums));
    }
  }

 private:
  void differentiate(const Frame& frame, std::int64_t n, int slot) const {
    const float* dy = frame.at(node_.input(0)) + n * sample_size();
    const float* x = frame.at(node_.input(1)) + n * sample_size();
    float* dx = frame.at(node_.output(0)) + n * sample_size();
    const float* scale = affine_.in(frame, 0);
    const float* shift = affine_.in(frame, 1);
    float* means = own(frame, slot, centre);
    float* factors = own(frame, slot, spread);
    for (std::int64_t g = 0; g < norm_.groups; ++g) {
      fill_group(means, g, frame.at(node_.input(2))[n * norm_.groups + g]);
      fill_group(factors, g, frame.at(node_.input(3))[n * norm_.groups + g]);
    }
    const maths::UnaryGrad<kActivation> through{norm_.activation.alpha};
    sum_channels(frame, slot, [=](std::int64_t i, std::int64_t c, float& normal) WINDLASS_LAMBDA {
      normal = (x[i] - means[c]) * factors[c];
      return dx[i] = through(dy[i], normal * scale[c] + shift[c]);
    });
    add_to(own(frame, slot, shift_sum), own(frame, slot, first_sum));
    add_to(own(frame, slot, scale_sum), own(frame, slot, second_sum));

    float* levels = own(frame, slot, first_sum);
    float* slopes = own(frame, slot, second_sum);
    for (std::int64_t g = 0; g < norm_.groups; ++g) {
      for (float* sums : {levels, slopes}) {
        fill_group(sums, g,
                   sum_group(g, [=](std::int64_t c) WINDLASS_LAMBDA { return sums[c] * scale[c]; }) / group_size());
      }
    }
    for_each({0, pixels_}, [=](std::int64_t i, std::int64_t c) WINDLASS_LAMBDA {
      dx[i] = (dx[i] * scale[c] - levels[c] - (x[i] - means[c]) * factors[c] * slopes[c]) * factors[c];
    });
  }

  int threads_;
};

template <typename Driver>
Kernel kernel_of(const Site& site) {
  const auto driver = std::make_shared<const Driver>(site);
  Kernel kernel = driver->describe();
  kernel.name = "group norm";
  kernel.scratch_bytes = driver->scratch.bytes();
  return driven_by(driver, kernel);
}

template <template <op::UnaryFunction> typename Driver>
Kernel with_activation(const Site& site, const op::GroupNorm& norm) {
  using enum op::UnaryFunction;
  if (norm.activation.function == silu) return kernel_of<Driver<silu>>(site);
  return norm.activation.function == relu ? kernel_of<Driver<relu>>(site) : kernel_of<Driver<scale>>(site);
}

Kernel build(const Site& site) {
  if (site.node.is<op::GroupNorm>()) return with_activation<Forward>(site, site.op<op::GroupNorm>());
  return with_activation<Backward>(site, site.op<op::GroupNormGrad>().norm);
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);

Kernel group_norm_kernel(const Site& site) { return HWY_DYNAMIC_DISPATCH(build)(site); }

}  // namespace windlass::cpu
#endif
