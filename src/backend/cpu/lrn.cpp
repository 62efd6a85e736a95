// Local response normalisation across channels. A few pixels are laid in one line with zeros between them, so that the
// windows' sums are one loop with no edges. Backward computes the factors again, which is quicker than fetching them.

#include <algorithm>

#include "backend/cpu/kernel.hpp"
#include "backend/maths.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/lrn.cpp"
#include <hwy/foreach_target.h>
// The -inl headers must follow it.
#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

class LocalResponse {
 public:
  LocalResponse(const Site& site, ScratchLayout& scratch)
      : node_(site.node),
        backward_(node_.is<op::LrnGrad>()),
        lrn_(backward_ ? site.op<op::LrnGrad>().lrn : site.op<op::Lrn>()),
        channels_(site.output().shape[1]),
        pixels_(site.output().count() / site.output().shape[0] / channels_),
        reach_(std::min(lrn_.reach, channels_ - 1)),
        step_(channels_ + reach_),
        block_(ceil_div(kFloatsAtOnce, step_)),
        threads_(site.team.size()),
        terms_(scratch.reserve(block_ * step_ + 2 * reach_ + kLanes, threads_)),
        sums_(scratch.reserve(block_ * step_ + kLanes, threads_)),
        factors_(scratch.reserve(block_ * step_ + kLanes, threads_)) {}

  void begin(const Frame& frame) const { clear_copies(frame, terms_, threads_); }

  void run(const Frame& frame) const {
    frame.team.split(frame.samples * pixels_, kElementsPerThread / channels_, [&](Range own, int slot) HWY_ATTR {
      for (std::int64_t first = own.begin; first < own.end; first += block_) {
        run_block(frame, overlap({first, first + block_}, own), slot);
      }
    });
  }

 private:
  static constexpr std::int64_t kFloatsAtOnce = 1024;

  /// Calls `body(place in the tensors, place in the line)`.
  template <typename Body>
  HWY_INLINE void for_each_element(Range pixels, const Body& body) const {
    const std::int64_t channels = channels_;
    for (std::int64_t p = pixels.begin; p < pixels.end; ++p) {
      const std::int64_t in_line = (p - pixels.begin) * step_;
#pragma omp simd
      for (std::int64_t c = 0; c < channels; ++c) body(p * channels + c, in_line + c);
    }
  }

  template <typename Use>
  HWY_INLINE void for_each_window(const float* centres, std::int64_t count, const Use& use) const {
    const std::int64_t reach = reach_;
    for (std::int64_t i = 0; i < count; i += kLanes) {
      Vector sum = hn::LoadU(Floats(), centres + i - reach);
      for (std::int64_t j = 1 - reach; j <= reach; ++j) sum = hn::Add(sum, hn::LoadU(Floats(), centres + i + j));
      use(i, sum);
    }
  }

  HWY_INLINE Vector factor_of(Vector base) const {
    const Floats d;
    if (-lrn_.beta == maths::kUsualLrnPower) return hn::Div(hn::Set(d, 1), hn::Sqrt(hn::Mul(base, hn::Sqrt(base))));
    return hn::Exp(d, hn::Mul(hn::Set(d, -lrn_.beta), hn::Log(d, base)));
  }

  void run_block(const Frame& frame, Range pixels, int slot) const {
    const Floats d;
    const float* x = frame.at(node_.input(backward_ ? 1 : 0));
    float* y = frame.at(node_.output(0));
    float* terms = terms_.in(frame, slot) + reach_;
    float* sums = sums_.in(frame, slot);
    float* factors = factors_.in(frame, slot);
    const std::int64_t count = pixels.size() * step_;

    for_each_element(pixels, [=](auto i, auto j) WINDLASS_LAMBDA { terms[j] = x[i] * x[i]; });
    for_each_window(terms, count, [&](std::int64_t j, Vector squares) WINDLASS_LAMBDA {
      const Vector base = hn::MulAdd(hn::Set(d, lrn_.alpha), squares, hn::Set(d, lrn_.bias));
      hn::Store(base, d, sums + j);
      hn::Store(factor_of(base), d, factors + j);
    });
    if (!backward_) {
      for_each_element(pixels, [=](auto i, auto j) WINDLASS_LAMBDA { y[i] = x[i] * factors[j]; });
      return;
    }

    const float* dy = frame.at(node_.input(0));
    const float gain = 2 * lrn_.alpha * lrn_.beta;
    for_each_element(pixels, [=](auto i, auto j) WINDLASS_LAMBDA { terms[j] = dy[i] * x[i] * factors[j] / sums[j]; });
    for_each_window(terms, count, [&](std::int64_t j, Vector sum) WINDLASS_LAMBDA { hn::Store(sum, d, sums + j); });
    for_each_element(pixels,
                     [=](auto i, auto j) WINDLASS_LAMBDA { y[i] = dy[i] * factors[j] - gain * x[i] * sums[j]; });
  }

  const Node& node_;
  bool backward_;
  op::Lrn lrn_;
  std::int64_t channels_;
  std::int64_t pixels_;  // of a sample
  std::int64_t reach_;
  std::int64_t step_;  // between pixels in a line
  std::int64_t block_;
  int threads_;
  ScratchLayout::Part<float> terms_;
  ScratchLayout::Part<float> sums_;
  ScratchLayout::Part<float> factors_;
};

Kernel build(const Site& site) {
  ScratchLayout scratch;
  const auto driver = std::make_shared<const LocalResponse>(site, scratch);
  return driven_by(driver,
                   {.name = "local response", .scratch_bytes = scratch.bytes(), .streamed = site.node.tensors()});
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);
Kernel lrn_kernel(const Site& site) { return HWY_DYNAMIC_DISPATCH(build)(site); }

}  // namespace windlass::cpu
#endif
