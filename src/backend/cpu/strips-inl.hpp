// Passes over a channels-last tensor that need, or find, one value per channel.

#include <algorithm>
#include <array>
#include <numeric>

#include "backend/cpu/kernel.hpp"

#if defined(WINDLASS_CPU_STRIPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WINDLASS_CPU_STRIPS_INL
#undef WINDLASS_CPU_STRIPS_INL
#else
#define WINDLASS_CPU_STRIPS_INL
#endif

#include "backend/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {

/// The tensor as strips of several pixels. Per-channel values are repeated to a strip's width, so that any number of
/// channels fills whole vectors and memory is read straight through.
class Strips {
 public:
  /// Each channel's sums of two things.
  struct Sums {
    double* first;
    double* second;
  };

  Strips(const Tensor& tensor, int threads, ScratchLayout& scratch)
      : threads_(threads),
        sample_(tensor.count() / tensor.shape[0]),
        channels_(tensor.shape[1]),
        pixels_(tensor.count() / channels_),
        width_(round_up<std::int64_t>(64, channels_ < 128 ? std::lcm<std::int64_t>(channels_, kLanes) : channels_)),
        grain_(std::max<std::int64_t>(kElementsPerThread / width_, kStripsAtOnce)),
        shared_(scratch.reserve(width_, kSharedArrays)),
        own_(scratch.reserve(3 * width_, threads)),
        totals_(scratch.reserve<double>(2 * channels_, threads)) {}

  std::int64_t channels() const { return channels_; }
  double pixels() const { return static_cast<double>(pixels_); }

  float* shared(const Frame& frame, int index) const { return shared_.in(frame, index); }
  float* own(const Frame& frame, int slot) const { return own_.in(frame, slot) + 2 * width_; }

  /// Fills a strip with `value(channel)`.
  template <typename Value>
  void spread(float* strip, const Value& value) const {
    for (std::int64_t c = 0; c < channels_; ++c) strip[c] = static_cast<float>(value(c));
    for (std::int64_t c = channels_; c < width_; c += channels_) std::copy_n(strip, channels_, strip + c);
  }

  /// Calls `work(elements, slot)` on the frame's samples, cut at the edges of strips.
  template <typename Work>
  void split(const Frame& frame, const Work& work) const {
    const std::int64_t count = frame.samples * sample_;
    frame.team.split(ceil_div(count, width_), grain_, [&](Range strips, int slot) {
      work(Range{strips.begin * width_, std::min(strips.end * width_, count)}, slot);
    });
  }

  /// Calls `element(i, j)` for every element i, with j its index in a strip.
  template <typename Element>
  void for_each(const Frame& frame, const Element& element) const {
    split(frame, [&](Range elements, int) HWY_ATTR {
      const Element local = element;
      for (std::int64_t first = elements.begin; first < elements.end; first += width_) {
        const std::int64_t length = std::min(width_, elements.end - first);
#pragma omp simd
        for (std::int64_t j = 0; j < length; ++j) local(first + j, j);
      }
    });
  }

  void clear_totals(const Frame& frame) const {
    for (int slot = 0; slot < threads_; ++slot) std::fill_n(totals_.in(frame, slot), 2 * channels_, 0.0);
  }

  /// `term(i, j, b)` returns a and sets b. For a few strips at a time, calls `keep(totals, c, pixels, a, ab)` with each
  /// channel's sums of a and of a * b, to add what it likes to the thread's totals.
  template <typename Term, typename Keep>
  HWY_INLINE void sum(const Frame& frame, Range elements, int slot, const Term& term, const Keep& keep) const {
    float* sums = own_.in(frame, slot);
    const Sums totals{totals_.in(frame, slot), totals_.in(frame, slot) + channels_};
    for (std::int64_t first = elements.begin; first < elements.end; first += kStripsInFloat * width_) {
      const Range some{first, std::min(first + kStripsInFloat * width_, elements.end)};
      std::fill_n(sums, 2 * width_, 0.0F);
      add_terms(some, sums, term);
      for (float* half : {sums, sums + width_}) {
        for (std::int64_t c = channels_; c < width_; c += channels_)
          std::transform(half, half + channels_, half + c, half, std::plus());
      }
      const std::int64_t pixels = some.size() / channels_;
      for (std::int64_t c = 0; c < channels_; ++c)
        keep(totals, c, static_cast<double>(pixels), sums[c], sums[width_ + c]);
    }
  }

  /// All threads' totals, added in order.
  Sums totals(const Frame& frame) const {
    double* all = totals_.in(frame);
    for (int slot = 1; slot < threads_; ++slot)
      std::transform(all, all + 2 * channels_, totals_.in(frame, slot), all, std::plus());
    return {all, all + channels_};
  }

 private:
  static constexpr int kSharedArrays = 5;
  static constexpr int kStripsAtOnce = 4;
  static constexpr std::int64_t kStripsInFloat = 256;  // few enough that a float sum loses nothing that matters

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

  int threads_;
  std::int64_t sample_;
  std::int64_t channels_;
  std::int64_t pixels_;
  std::int64_t width_;
  std::int64_t grain_;
  ScratchLayout::Part<float> shared_;
  ScratchLayout::Part<float> own_;
  ScratchLayout::Part<double> totals_;
};

}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
