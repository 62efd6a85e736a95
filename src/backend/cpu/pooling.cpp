// Pooling and its gradient, both as gathers: each pixel written has a list of the pixels that it reads.

#include <array>
#include <cfloat>
#include <vector>

#include "backend/cpu/kernel.hpp"
#include "backend/cpu/pool_taps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/pooling.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

enum class Gather : std::uint8_t { weighted_sum, maximum, routed_sum };

/// One sample's arrays. `places` lies like the pooled tensor: it is written for `maximum` and read for `routed_sum`.
struct Sample {
  const float* from;
  float* to;
  std::int32_t* places;
};

template <Gather kGather, int kVectors, typename Tag>
HWY_INLINE void gather(Tag d, std::span<const PoolTaps::Tap> taps, const Sample& sample, std::int64_t pixel,
                       std::int64_t channel) {
  const hn::RebindToSigned<Tag> di;
  constexpr auto kStep = static_cast<int>(hn::MaxLanes(Tag()));
  std::array<hn::Vec<Tag>, kVectors> value;
  std::array<hn::Vec<decltype(di)>, kVectors> place;
  unroll<kVectors>([&](auto v) WINDLASS_LAMBDA {
    value[v] =
        kGather == Gather::maximum ? hn::LoadU(d, sample.from + taps[0].offset + channel + v * kStep) : hn::Zero(d);
    place[v] = hn::Set(di, kGather == Gather::maximum ? taps[0].place : 0);
  });
  for (const auto& tap : taps.subspan(kGather == Gather::maximum ? 1 : 0)) {
    unroll<kVectors>([&](auto v) WINDLASS_LAMBDA {
      const std::int64_t at = tap.offset + channel + v * kStep;
      const auto x = hn::LoadU(d, sample.from + at);
      if constexpr (kGather == Gather::weighted_sum) {
        value[v] = hn::MulAdd(x, hn::Set(d, tap.weight), value[v]);
      } else if constexpr (kGather == Gather::maximum) {
        const auto higher = hn::Gt(x, value[v]);
        value[v] = hn::IfThenElse(higher, x, value[v]);
        place[v] = hn::IfThenElse(hn::RebindMask(di, higher), hn::Set(di, tap.place), place[v]);
      } else {
        const auto chosen = hn::Eq(hn::LoadU(di, sample.places + at), hn::Set(di, tap.place));
        value[v] = hn::Add(value[v], hn::IfThenElseZero(hn::RebindMask(d, chosen), x));
      }
    });
  }
  unroll<kVectors>([&](auto v) WINDLASS_LAMBDA {
    hn::StoreU(value[v], d, sample.to + pixel + channel + v * kStep);
    if constexpr (kGather == Gather::maximum) hn::StoreU(place[v], di, sample.places + pixel + channel + v * kStep);
  });
}

template <Gather kGather>
HWY_NOINLINE void gather_pixels(const PoolTaps& taps, Sample sample, Range pixels, std::int64_t channels) {
  for (std::int64_t p = pixels.begin; p < pixels.end; ++p) {
    const auto own = taps.of(p);
    for_each_piece<4>(channels, [&](auto d, auto vectors, std::int64_t channel) WINDLASS_LAMBDA {
      gather<kGather, vectors>(d, own, sample, p * channels, channel);
    });
  }
}

template <Gather kGather>
Kernel gather_kernel(const Site& site, const PoolGeometry& geometry, TensorId places) {
  const bool forward = site.node.is<op::Pool>();
  const std::int64_t channels = geometry.channels;
  const std::int64_t read = site.input(0).count() / geometry.batch;
  const std::int64_t written = site.output().count() / geometry.batch;
  const std::int64_t pixels = written / channels;
  const std::int64_t grain = kElementsPerThread * pixels / std::max(read, written);
  const auto run = [=, taps = PoolTaps(geometry, forward)](const Frame& frame) HWY_ATTR {
    frame.team.split(frame.samples * pixels, grain, [&](Range range, int) HWY_ATTR {
      for (std::int64_t n = range.begin / pixels; n * pixels < range.end; ++n) {
        Sample sample{frame.at(site.node.input(0)) + n * read, frame.at(site.node.output(0)) + n * written};
        if (places != kAbsent) sample.places = frame.at<std::int32_t>(places) + n * (forward ? written : read);
        gather_pixels<kGather>(taps, sample, overlap({range.begin - n * pixels, range.end - n * pixels}, {0, pixels}),
                               channels);
      }
    });
  };
  return {.name = "gather", .run = run, .streamed = site.node.tensors()};
}

Kernel build(const Site& site) {
  const auto* grad = std::get_if<op::PoolGrad>(&site.node.op);
  const PoolGeometry geometry = grad != nullptr ? PoolGeometry(grad->pool, grad->input_shape)
                                                : PoolGeometry(site.op<op::Pool>(), site.input(0).shape);
  if (geometry.kind != op::PoolKind::max) return gather_kernel<Gather::weighted_sum>(site, geometry, kAbsent);
  if (grad != nullptr) return gather_kernel<Gather::routed_sum>(site, geometry, site.node.input(1));
  return gather_kernel<Gather::maximum>(site, geometry, site.node.output(1));
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);
Kernel pooling_kernel(const Site& site) { return HWY_DYNAMIC_DISPATCH(build)(site); }

}  // namespace windlass::cpu
#endif
