// Ops that keep each channel to itself: convolutions with one filter for each, and sums over a sample's pixels. As in
// pooling, each pixel written has a list of the pixels that it reads.

#include <array>
#include <memory>

#include "backend/cpu/depthwise.hpp"
#include "backend/cpu/pool_taps.hpp"
#include "backend/cpu/transpose.hpp"
#include "graph/layouts.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

/// As `for_each_piece`, with runs of 8, 4 and 2 vectors: a sum waits for the one before it, so several must be under
/// way.
template <typename Body>
HWY_INLINE void for_each_run(std::int64_t channels, const Body& body) {
  std::int64_t first = 0;
  for (; first + 8 * kLanes <= channels; first += 8 * kLanes) body(Floats(), Int<8>(), first);
  if (first + 4 * kLanes <= channels) body(Floats(), Int<4>(), std::exchange(first, first + 4 * kLanes));
  for_each_piece<2>(channels - first,
                    [&](auto d, auto vectors, std::int64_t c) WINDLASS_LAMBDA { body(d, vectors, first + c); });
}

/// Calls `body(tag, vectors, channel, pixel)` to cover these pixels. One run of channels goes over many of them before
/// the next, so that its filters and the rows that they reach stay in the first-level cache.
template <typename Body>
HWY_INLINE void for_each_pixel_run(Range pixels, std::int64_t channels, const Body& body) {
  constexpr std::int64_t kPixelsAtOnce = 256;
  for (std::int64_t first = pixels.begin; first < pixels.end; first += kPixelsAtOnce) {
    const std::int64_t end = std::min(first + kPixelsAtOnce, pixels.end);
    for_each_run(channels, [&](auto d, auto vectors, std::int64_t c) WINDLASS_LAMBDA {
      for (std::int64_t p = first; p < end; ++p) body(d, vectors, c, p);
    });
  }
}

/// Calls `work(sample, pixels, slot)` for even shares of the frame's pixels.
template <typename Work>
void split_pixels(const Frame& frame, std::int64_t pixels, std::int64_t channels, const Work& work) {
  frame.team.split(frame.samples * pixels, kElementsPerThread / channels, [&](Range all, int slot) HWY_ATTR {
    for (std::int64_t n = all.begin / pixels; n * pixels < all.end; ++n) {
      work(n, overlap({all.begin - n * pixels, all.end - n * pixels}, {0, pixels}), slot);
    }
  });
}

/// The forward pass, or the input gradient.
class Filtering {
 public:
  Filtering(const Site& site, const PoolGeometry& geometry)
      : node_(site.node),
        forward_(node_.is<op::Conv>()),
        relu_(forward_ && site.op<op::Conv>().relu),
        channels_(geometry.channels),
        places_(site.input(1).count() / channels_),
        read_(site.input(0).count() / geometry.batch),
        written_(site.output().count() / geometry.batch),
        taps_(geometry, forward_),
        weights_(scratch.reserve(places_ * channels_)) {}

  Kernel describe() const {
    Kernel kernel{.streamed = {node_.input(0), node_.output(0)}, .whole = {node_.input(1)}};
    (forward_ ? kernel.whole : kernel.streamed).push_back(node_.input(2));
    return kernel;
  }

  void begin(const Frame& frame) const {
    transpose(channels_, places_, rows_at(frame.at(node_.input(1)), places_), rows_at(weights_.in(frame), channels_));
  }

  void run(const Frame& frame) const {
    split_pixels(frame, written_ / channels_, channels_,
                 [&](std::int64_t n, Range pixels, int) HWY_ATTR { filter(frame, n, pixels); });
  }

  ScratchLayout scratch;

 private:
  HWY_NOINLINE void filter(const Frame& frame, std::int64_t n, Range pixels) const {
    const std::int64_t channels = channels_;
    const bool rectify = relu_;
    const float* from = frame.at(node_.input(0)) + n * read_;
    const float* weights = weights_.in(frame);
    const float* base = frame.at(node_.input(2));  // the bias, or the addend
    float* to = frame.at(node_.output(0)) + n * written_;
    for_each_pixel_run(pixels, channels, [&](auto d, auto vectors, std::int64_t c, std::int64_t p) WINDLASS_LAMBDA {
      const float* start = base == nullptr || forward_ ? base : base + n * written_ + p * channels;
      constexpr auto kStep = static_cast<int>(hn::MaxLanes(decltype(d)()));
      std::array<hn::Vec<decltype(d)>, vectors> sums;
      unroll<vectors>([&](auto v) WINDLASS_LAMBDA {
        sums[v] = start == nullptr ? hn::Zero(d) : hn::LoadU(d, start + c + v * kStep);
      });
      for (const auto& tap : taps_.of(p)) {
        const float* x = from + c + tap.offset;
        const float* w = weights + c + tap.place * channels;
        unroll<vectors>([&](auto v) WINDLASS_LAMBDA {
          sums[v] = hn::MulAdd(hn::LoadU(d, x + v * kStep), hn::LoadU(d, w + v * kStep), sums[v]);
        });
      }
      unroll<vectors>([&](auto v) WINDLASS_LAMBDA {
        const auto value = rectify ? hn::IfThenZeroElse(hn::Lt(sums[v], hn::Zero(d)), sums[v]) : sums[v];
        hn::StoreU(value, d, to + p * channels + c + v * kStep);
      });
    });
  }

  const Node& node_;
  bool forward_;
  bool relu_;
  std::int64_t channels_;
  std::int64_t places_;
  std::int64_t read_;
  std::int64_t written_;
  PoolTaps taps_;
  ScratchLayout::Part<float> weights_;
};

class WeightGradient {
 public:
  WeightGradient(const Site& site, const PoolGeometry& geometry)
      : node_(site.node),
        threads_(site.team.size()),
        channels_(geometry.channels),
        places_(site.output().count() / channels_),
        x_size_(site.input(0).count() / geometry.batch),
        dy_size_(site.input(1).count() / geometry.batch),
        taps_(geometry, true),
        sums_(scratch.reserve(places_ * channels_, threads_)),
        partial_(scratch.reserve(places_ * channels_, threads_)) {}

  Kernel describe() const { return {.streamed = node_.inputs, .whole = {node_.output(0)}}; }

  void begin(const Frame& frame) const { clear_copies(frame, sums_, threads_); }

  void run(const Frame& frame) const {
    split_pixels(frame, dy_size_ / channels_, channels_,
                 [&](std::int64_t n, Range pixels, int slot) HWY_ATTR { correlate(frame, n, pixels, slot); });
  }

  void end(const Frame& frame) const {
    const float* sums = add_copies(frame, sums_, threads_, places_ * channels_);
    transpose(places_, channels_, rows_at(sums, channels_), rows_at(frame.at(node_.output(0)), places_));
  }

  ScratchLayout scratch;

 private:
  /// Each sample is summed apart, so that no float sum has very many terms.
  HWY_NOINLINE void correlate(const Frame& frame, std::int64_t n, Range pixels, int slot) const {
    const std::int64_t channels = channels_;
    const float* xs = frame.at(node_.input(0)) + n * x_size_;
    const float* dy = frame.at(node_.input(1)) + n * dy_size_;
    float* partial = partial_.in(frame, slot);
    std::fill_n(partial, places_ * channels, 0.0F);
    for_each_pixel_run(pixels, channels, [&](auto d, auto vectors, std::int64_t c, std::int64_t p) WINDLASS_LAMBDA {
      constexpr auto kStep = static_cast<int>(hn::MaxLanes(decltype(d)()));
      std::array<hn::Vec<decltype(d)>, vectors> gradient;
      unroll<vectors>([&](auto v) WINDLASS_LAMBDA { gradient[v] = hn::LoadU(d, dy + p * channels + c + v * kStep); });
      for (const auto& tap : taps_.of(p)) {
        const float* x = xs + c + tap.offset;
        float* sum = partial + c + tap.place * channels;
        unroll<vectors>([&](auto v) WINDLASS_LAMBDA {
          hn::StoreU(hn::MulAdd(hn::LoadU(d, x + v * kStep), gradient[v], hn::LoadU(d, sum + v * kStep)), d,
                     sum + v * kStep);
        });
      }
    });
    add_arrays(Team::alone(slot), sums_.in(frame, slot), partial, sums_.in(frame, slot), places_ * channels);
  }

  const Node& node_;
  int threads_;
  std::int64_t channels_;
  std::int64_t places_;
  std::int64_t x_size_;
  std::int64_t dy_size_;
  PoolTaps taps_;
  ScratchLayout::Part<float> sums_;
  ScratchLayout::Part<float> partial_;
};

template <typename Driver, typename Op>
std::optional<Kernel> kernel_of(const Site& site, const Op& op, const Shape& in, const Shape& out) {
  constexpr std::int64_t kMostTaps = 1 << 22;  // the lists would no longer repay reading them
  const Shape size(out.begin() + 2, out.end());
  if (op.groups == 1 || op.groups != in[1] || op.groups != out[1] || std::ranges::max(op.window.dilations) > 1)
    return {};
  if (element_count(size) > kMostTaps / element_count(op.window.kernel) || element_count(in) / in[0] > INT32_MAX)
    return {};
  const auto driver = std::make_shared<const Driver>(site, PoolGeometry({op::PoolKind::average, op.window, size}, in));
  Kernel kernel = driver->describe();
  kernel.name = "depthwise";
  kernel.scratch_bytes = driver->scratch.bytes();
  return driven_by(driver, kernel);
}

void sum_pixels(const float* x, std::int64_t pixels, std::int64_t channels, float* y) {
  constexpr std::int64_t kPixelsAtOnce = 64;
  std::fill_n(y, channels, 0.0F);
  for (std::int64_t first = 0; first < pixels; first += kPixelsAtOnce) {
    for_each_run(channels, [&](auto d, auto vectors, std::int64_t c) WINDLASS_LAMBDA {
      constexpr auto kStep = static_cast<int>(hn::MaxLanes(decltype(d)()));
      std::array<hn::Vec<decltype(d)>, vectors> sums;
      sums.fill(hn::Zero(d));
      for (std::int64_t p = first; p < std::min(first + kPixelsAtOnce, pixels); ++p) {
        unroll<vectors>([&](auto v) WINDLASS_LAMBDA {
          sums[v] = hn::Add(sums[v], hn::LoadU(d, x + p * channels + c + v * kStep));
        });
      }
      unroll<vectors>([&](auto v) WINDLASS_LAMBDA {
        hn::StoreU(hn::Add(sums[v], hn::LoadU(d, y + c + v * kStep)), d, y + c + v * kStep);
      });
    });
  }
}

std::optional<Kernel> pixel_sums(const Site& site) {
  constexpr std::int64_t kMostPixels = 1 << 16;  // beyond, the general kernel's double precision is worth its cost
  const Tensor& x = site.input(0);
  if (lies_as(x, Layout::plain)) return {};
  const std::int64_t channels = x.shape[1];
  const std::int64_t pixels = x.count() / x.shape[0] / channels;
  const Shape& y = site.output().shape;
  if (y[0] != x.shape[0] || y[1] != channels || site.output().count() != y[0] * y[1] || pixels > kMostPixels) return {};
  const auto run = [=](const Frame& frame) {
    frame.team.split(frame.samples, kElementsPerThread / (pixels * channels), [&](Range samples, int) {
      for (std::int64_t n = samples.begin; n < samples.end; ++n) {
        sum_pixels(frame.at(site.node.input(0)) + n * pixels * channels, pixels, channels,
                   frame.at(site.node.output(0)) + n * channels);
      }
    });
  };
  return Kernel{.name = "pixel sums", .run = run, .streamed = site.node.tensors()};
}

std::optional<Kernel> build(const Site& site) {
  const Op& any = site.node.op;
  if (const auto* conv = std::get_if<op::Conv>(&any))
    return kernel_of<Filtering>(site, *conv, site.input(0).shape, site.output().shape);
  if (const auto* grad = std::get_if<op::ConvInputGrad>(&any))
    return kernel_of<Filtering>(site, *grad, site.output().shape, site.input(0).shape);
  if (const auto* grad = std::get_if<op::ConvWeightGrad>(&any))
    return kernel_of<WeightGradient>(site, *grad, site.input(0).shape, site.input(1).shape);
  return site.node.is<op::Sum>() ? pixel_sums(site) : std::nullopt;
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);

std::optional<Kernel> depthwise_kernel(const Site& site) { return HWY_DYNAMIC_DISPATCH(build)(site); }

}  // namespace windlass::cpu
#endif
