// The gradient behind a max-pool is zero except at each window's maximum. So the weight gradient of the convolution
// before it is a sum of one patch per window and filter, and the dense gradient need never be written.

#include <array>
#include <memory>

#include "backend/cpu/conv/convolution.hpp"
#include "backend/cpu/conv/padded.hpp"
#include "backend/geometry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/conv/sparse_gradient.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

/// One filter's maxima in one sample.
struct Maxima {
  const float* gradients;
  const std::int32_t* places;
  std::int64_t step;  // between windows, in both
  std::span<const std::int32_t> window_corners;
  const std::int32_t* place_offsets;
};

/// Adds kRows x kVectors vectors of each maximum's patch, times its gradient, to `sums`.
template <int kRows, int kVectors>
HWY_NOINLINE void add_patches(Maxima maxima, const float* x, std::int64_t x_row, float* sums, std::int64_t sums_row) {
  const Floats d;
  std::array<Vector, std::size_t{kRows} * kVectors> total;
  total.fill(hn::Zero(d));
  std::int64_t at = 0;
  for (const std::int32_t corner : maxima.window_corners) {
    const float* patch = x + (corner + maxima.place_offsets[maxima.places[at]]);
    const Vector gradient = hn::Set(d, maxima.gradients[at]);
    unroll<kRows * kVectors>([&](auto i) WINDLASS_LAMBDA {
      total[i] = hn::MulAdd(gradient, hn::LoadU(d, patch + i / kVectors * x_row + i % kVectors * kLanes), total[i]);
    });
    at += maxima.step;
  }
  unroll<kRows * kVectors>([&](auto i) WINDLASS_LAMBDA {
    float* sum = sums + i / kVectors * sums_row + i % kVectors * kLanes;
    hn::Store(hn::Add(hn::Load(d, sum), total[i]), d, sum);
  });
}

constexpr int kMostRows = 5;

template <int kVectors>
constexpr std::array kAddPatches{add_patches<1, kVectors>, add_patches<2, kVectors>, add_patches<3, kVectors>,
                                 add_patches<4, kVectors>, add_patches<kMostRows, kVectors>};

class SparseGradient {
 public:
  SparseGradient(const Convolution& conv, const Site& pool_gradient, ScratchLayout& scratch)
      : conv_(conv),
        gradients_(pool_gradient.node.input(0)),
        places_(pool_gradient.node.input(1)),
        threads_(pool_gradient.team.size()),
        row_vectors_(ceil_div(conv.kernel.x * conv.in.channels, kLanes)),
        filter_floats_(std::int64_t{conv.kernel.y} * row_vectors_ * kLanes),
        source_(PaddedImages::input_of(conv, 1, threads_, scratch, kLanes)),
        sums_(scratch.reserve(conv.out.channels * filter_floats_, threads_)) {
    const auto& grad = pool_gradient.op<op::PoolGrad>();
    const PoolGeometry pool(grad.pool, grad.input_shape);
    const auto patch = [&](int y, int x) {
      return static_cast<std::int32_t>(source_.shape().row() * y * conv.stride.y) +
             x * conv.stride.x * conv.in.channels;
    };
    for (int y = 0; y < pool.height.output; ++y) {
      for (int x = 0; x < pool.width.output; ++x)
        window_corners_.push_back(patch(pool.height.origin(y), pool.width.origin(x)));
    }
    for (int y = 0; y < pool.height.kernel; ++y) {
      for (int x = 0; x < pool.width.kernel; ++x) place_offsets_.push_back(patch(y, x));
    }
  }

  void begin(const Frame& frame) const {
    source_.clear(frame);
    clear_copies(frame, sums_, threads_);
  }

  void run(const Frame& frame) const {
    const std::int64_t filters = conv_.out.channels;
    for (std::int64_t n = 0; n < frame.samples; ++n) {
      const float* x = source_.of(frame, frame.team, frame.at(conv_.x), {n, n + 1});
      frame.team.split(filters, 1, [&](Range own, int) HWY_ATTR {
        for (std::int64_t first = 0; first < std::ssize(window_corners_); first += kWindowsAtOnce) {
          const auto corners =
              std::span(window_corners_).subspan(first, std::min(kWindowsAtOnce, std::ssize(window_corners_) - first));
          for (std::int64_t filter = own.begin; filter < own.end; ++filter) {
            const std::int64_t at = (n * std::ssize(window_corners_) + first) * filters + filter;
            add_filter({frame.at(gradients_) + at, frame.at<std::int32_t>(places_) + at, filters, corners,
                        place_offsets_.data()},
                       x, sums_.in(frame, frame.team.first()) + filter * filter_floats_);
          }
        }
      });
    }
  }

  void end(const Frame& frame) const {
    const float* sums = add_copies(frame, sums_, threads_, conv_.out.channels * filter_floats_);
    float* dw = frame.at(conv_.dw);
    for (std::int64_t filter = 0; filter < conv_.out.channels; ++filter, sums += filter_floats_) {
      for (int c = 0; c < conv_.in.channels; ++c) {
        for (int tap = 0; tap < conv_.taps(); ++tap) {
          *dw++ = sums[tap / conv_.kernel.x * row_vectors_ * kLanes + tap % conv_.kernel.x * conv_.in.channels + c];
        }
      }
    }
  }

 private:
  static constexpr std::int64_t kWindowsAtOnce = 96;  // their gradients and places stay in the first-level cache

  void add_filter(const Maxima& maxima, const float* x, float* sums) const {
    const std::int64_t x_row = source_.shape().row();
    const std::int64_t sums_row = std::int64_t{row_vectors_} * kLanes;
    for (int y = 0; y < conv_.kernel.y; y += kMostRows) {
      const int rows = std::min(kMostRows, conv_.kernel.y - y);
      for (std::int64_t v = 0; v < row_vectors_; v += 2) {
        const auto add = (v + 1 < row_vectors_ ? kAddPatches<2> : kAddPatches<1>).at(rows - 1);
        add(maxima, x + y * x_row + v * kLanes, x_row, sums + y * sums_row + v * kLanes, sums_row);
      }
    }
  }

  Convolution conv_;
  TensorId gradients_;
  TensorId places_;
  int threads_;
  int row_vectors_;  // that cover one row of a patch; the lanes past its end are summed and never used
  std::int64_t filter_floats_;
  PaddedImages source_;
  ScratchLayout::Part<float> sums_;
  std::vector<std::int32_t> window_corners_;
  std::vector<std::int32_t> place_offsets_;
};

Kernel build(const Convolution& conv, const Site& pool_gradient) {
  ScratchLayout scratch;
  const auto driver = std::make_shared<const SparseGradient>(conv, pool_gradient, scratch);
  const Node& node = pool_gradient.node;
  return driven_by(driver, {.name = "sparse",
                            .scratch_bytes = scratch.bytes(),
                            .streamed = {conv.x, node.input(0), node.input(1)},
                            .whole = {conv.dw}});
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);
Kernel sparse_weight_gradient_kernel(const Convolution& conv, const Site& pool_gradient) {
  return WINDLASS_DISPATCH_FOR(sparse_gradient_lanes(conv), build)(conv, pool_gradient);
}

}  // namespace windlass::cpu
#endif
