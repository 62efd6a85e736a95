// BatchNorm and its gradient, each as a kernel that sums and one that writes. Both stream, so the first can follow
// the convolution before it, and the second lead the one after it, while the samples are in cache.

#include <cmath>

#include "backend/cpu/kernel.hpp"
#include "backend/maths.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/strips-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

constexpr auto kKeepBoth = [](Strips::Sums totals, std::int64_t c, double /*pixels*/, double a, double ab) HWY_ATTR {
  totals.first[c] += a;
  totals.second[c] += ab;
};

/// The tensors of one BatchNorm that have a value per channel.
struct Channels {
  TensorId mean;
  TensorId variance;
  TensorId scale;
  TensorId shift;
  float epsilon;

  float inverse_deviation(const Frame& frame, std::int64_t c) const {
    return 1 / std::sqrt(frame.at(variance)[c] + epsilon);
  }
};

/// y = (x - mean) * gain + shift, before any addend and ReLU.
struct Affine {
  Affine(const Frame& frame, const Strips& strips)
      : mean(strips.shared(frame, 0)), gain(strips.shared(frame, 1)), shift(strips.shared(frame, 2)) {}

  static void prepare(const Frame& frame, const Strips& strips, const Channels& of) {
    const auto value_or = [&](TensorId id, std::int64_t c, float absent) {
      return id == kAbsent ? absent : frame.at(id)[c];
    };
    const Affine affine(frame, strips);
    strips.spread(affine.mean, [&](auto c) { return frame.at(of.mean)[c]; });
    strips.spread(affine.gain, [&](auto c) { return value_or(of.scale, c, 1) * of.inverse_deviation(frame, c); });
    strips.spread(affine.shift, [&](auto c) { return value_or(of.shift, c, 0); });
  }

  /// Backward finds the ReLU's mask from this too, so it must round the same way wherever it is inlined.
  HWY_INLINE float operator()(float x, std::int64_t j) const {
    if constexpr (HWY_NATIVE_FMA) return __builtin_fmaf(x - mean[j], gain[j], shift[j]);
    return (x - mean[j]) * gain[j] + shift[j];
  }

  float* mean;
  float* gain;
  float* shift;
};

Kernel statistics_kernel(const Site& site, const Strips& strips, const Channels& channels) {
  const TensorId x_id = site.node.input(0);
  Kernel kernel{.name = "statistics", .streamed = {x_id}, .whole = {channels.mean, channels.variance}};
  kernel.begin = [=](const Frame& frame) { strips.clear_totals(frame); };
  kernel.run = [=](const Frame& frame) HWY_ATTR {
    strips.split(frame, [&](Range elements, int slot) HWY_ATTR {
      // Float sums about one pixel rather than about zero: a large mean then does not drown the variance.
      const float* x = frame.at(x_id);
      float* pivot = strips.own(frame, slot);
      strips.spread(pivot, [&](auto c) { return x[elements.begin + c]; });
      const auto term = [=](std::int64_t i, std::int64_t j, float& b) WINDLASS_LAMBDA { return b = x[i] - pivot[j]; };
      strips.sum(frame, elements, slot, term,
                 [=](Strips::Sums totals, std::int64_t c, double pixels, double sum, double squares) HWY_ATTR {
                   totals.first[c] += sum + pixels * pivot[c];
                   totals.second[c] += squares + pivot[c] * (2 * sum + pixels * pivot[c]);
                 });
    });
  };
  kernel.end = [=](const Frame& frame) {
    const auto [sums, squares] = strips.totals(frame);
    for (std::int64_t c = 0; c < strips.channels(); ++c) {
      const double mean = sums[c] / strips.pixels();
      frame.at(channels.mean)[c] = static_cast<float>(mean);
      frame.at(channels.variance)[c] = static_cast<float>(std::max(squares[c] / strips.pixels() - mean * mean, 0.0));
    }
  };
  return kernel;
}

template <bool kRelu, bool kAddend>
std::vector<Kernel> forward(const Site& site, const Strips& strips) {
  const Node& node = site.node;
  const Channels channels{node.output(1), node.output(2), node.input(1), node.input(2),
                          site.op<op::BatchNorm>().epsilon};
  Kernel apply{.name = "normalise",
               .streamed = {node.input(0), node.input(3), node.output(0)},
               .whole = {channels.mean, channels.variance, channels.scale, channels.shift}};
  apply.begin = [=](const Frame& frame) { Affine::prepare(frame, strips, channels); };
  apply.run = [=](const Frame& frame) HWY_ATTR {
    const float* x = frame.at(site.node.input(0));
    const float* addend = frame.at(site.node.input(3));
    float* y = frame.at(site.node.output(0));
    strips.for_each(frame, [=, affine = Affine(frame, strips)](std::int64_t i, std::int64_t j) WINDLASS_LAMBDA {
      float value = affine(x[i], j);
      if constexpr (kAddend) value += addend[i];
      y[i] = kRelu ? maths::relu(value) : value;
    });
  };
  return {statistics_kernel(site, strips, channels), apply};
}

template <bool kRelu, bool kAddend>
std::vector<Kernel> backward(const Site& site, const Strips& strips) {
  const Node& node = site.node;
  const Channels channels{node.input(2), node.input(3), node.input(4), node.input(5),
                          site.op<op::BatchNormGrad>().norm.epsilon};
  const TensorId x_id = node.input(1);
  const TensorId y_id = kAddend ? node.input(6) : kAbsent;  // otherwise x tells where the ReLU was open
  const TensorId dscale = node.output(1);
  const TensorId dshift = node.output(2);
  const std::vector whole{channels.mean, channels.variance, channels.scale, channels.shift, dscale, dshift};

  Kernel sums{.name = "gradient sums", .streamed = {node.input(0), x_id, y_id, node.output(3)}, .whole = whole};
  sums.begin = [=](const Frame& frame) {
    Affine::prepare(frame, strips, channels);
    strips.clear_totals(frame);
  };
  sums.run = [=](const Frame& frame) HWY_ATTR {
    const float* dy = frame.at(site.node.input(0));
    const float* x = frame.at(x_id);
    const float* y = frame.at(y_id);
    float* daddend = frame.at(site.node.output(3));
    const auto term = [=, affine = Affine(frame, strips)](std::int64_t i, std::int64_t j, float& b) WINDLASS_LAMBDA {
      b = x[i] - affine.mean[j];
      float gradient = dy[i];
      if constexpr (kRelu) gradient = (kAddend ? y[i] : affine(x[i], j)) > 0 ? gradient : 0;
      if constexpr (kAddend) daddend[i] = gradient;
      return gradient;
    };
    strips.split(frame, [&](Range elements, int slot) HWY_ATTR { strips.sum(frame, elements, slot, term, kKeepBoth); });
  };
  sums.end = [=](const Frame& frame) {
    const auto [gradients, products] = strips.totals(frame);
    for (std::int64_t c = 0; c < strips.channels(); ++c) {
      frame.at(dshift)[c] = static_cast<float>(gradients[c]);
      frame.at(dscale)[c] = static_cast<float>(products[c] * channels.inverse_deviation(frame, c));
    }
  };

  const TensorId gradient_id = kAddend ? node.output(3) : node.input(0);
  Kernel apply{.name = "input gradient", .streamed = {gradient_id, x_id, node.output(0)}, .whole = whole};
  apply.begin = [=](const Frame& frame) {
    Affine::prepare(frame, strips, channels);
    strips.spread(strips.shared(frame, 3), [&](auto c) { return frame.at(dshift)[c] / strips.pixels(); });
    strips.spread(strips.shared(frame, 4),
                  [&](auto c) { return frame.at(dscale)[c] * channels.inverse_deviation(frame, c) / strips.pixels(); });
  };
  apply.run = [=](const Frame& frame) HWY_ATTR {
    const float* dy = frame.at(gradient_id);
    const float* x = frame.at(x_id);
    const float* level = strips.shared(frame, 3);
    const float* slope = strips.shared(frame, 4);
    float* dx = frame.at(site.node.output(0));
    strips.for_each(frame, [=, affine = Affine(frame, strips)](std::int64_t i, std::int64_t j) WINDLASS_LAMBDA {
      float gradient = dy[i];
      if constexpr (kRelu && !kAddend) gradient = affine(x[i], j) > 0 ? gradient : 0;
      dx[i] = (gradient - level[j] - (x[i] - affine.mean[j]) * slope[j]) * affine.gain[j];
    });
  };
  return {sums, apply};
}

auto choose_builder(const Node& node) {
  if (const auto* grad = std::get_if<op::BatchNormGrad>(&node.op)) {
    if (grad->addend) return &backward<true, true>;
    return grad->norm.relu ? &backward<true, false> : &backward<false, false>;
  }
  const bool relu = std::get<op::BatchNorm>(node.op).relu;
  if (node.input(3) != kAbsent) return relu ? &forward<true, true> : &forward<false, true>;
  return relu ? &forward<true, false> : &forward<false, false>;
}

std::vector<Kernel> build(const Site& site) {
  ScratchLayout scratch;
  auto kernels = choose_builder(site.node)(site, Strips(site.input(0), site.team.size(), scratch));
  for (Kernel& kernel : kernels) kernel.scratch_bytes = scratch.bytes();
  return kernels;
}

Kernel build_channel_sums(const Graph& graph, TensorId x_id, TensorId sums, const Team& team) {
  ScratchLayout scratch;
  const Strips strips(graph[x_id], team.size(), scratch);
  Kernel kernel{.name = "channel sums", .scratch_bytes = scratch.bytes(), .streamed = {x_id}, .whole = {sums}};
  kernel.begin = [=](const Frame& frame) { strips.clear_totals(frame); };
  kernel.run = [=](const Frame& frame) HWY_ATTR {
    const auto term = [x = frame.at(x_id)](std::int64_t i, std::int64_t, float&) WINDLASS_LAMBDA { return x[i]; };
    strips.split(frame, [&](Range elements, int slot) HWY_ATTR { strips.sum(frame, elements, slot, term, kKeepBoth); });
  };
  kernel.end = [=](const Frame& frame) { std::copy_n(strips.totals(frame).first, strips.channels(), frame.at(sums)); };
  return kernel;
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);
HWY_EXPORT(build_channel_sums);

std::vector<Kernel> batch_norm_kernels(const Site& site) { return HWY_DYNAMIC_DISPATCH(build)(site); }

Kernel channel_sums_kernel(const Graph& graph, TensorId x, TensorId sums, const Team& team) {
  return HWY_DYNAMIC_DISPATCH(build_channel_sums)(graph, x, sums, team);
}

}  // namespace windlass::cpu
#endif
