#include <algorithm>

#include "backend/cpu/kernel.hpp"
#include "backend/geometry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/resample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

void resample_rows(const Site& site, const ResampleGeometry& g, const Frame& frame, Range rows) {
  const float* starts = frame.at(site.node.input(1));
  const float* places = frame.at(site.node.input(2));
  const float* weights = frame.at(site.node.input(3));
  const std::int64_t inner = g.inner;
  const float* block = frame.at(site.node.input(0)) + rows.begin / g.to * g.from * inner;
  float* HWY_RESTRICT y = frame.at(site.node.output(0)) + rows.begin * inner;
  for (std::int64_t row = rows.begin, place = row % g.to; row < rows.end; ++row, y += inner) {
    const auto first = static_cast<int>(starts[place]);
    const auto last = static_cast<int>(starts[place + 1]);
    if (first == last) std::fill_n(y, inner, 0.0F);
    for (int tap = first; tap < last; ++tap) {
      const float* x = block + static_cast<std::int64_t>(places[tap]) * inner;
      const float weight = weights[tap];
      for (std::int64_t i = 0; i < inner; ++i) y[i] = tap == first ? weight * x[i] : y[i] + weight * x[i];
    }
    if (++place == g.to) {
      place = 0;
      block += g.from * inner;
    }
  }
}

Kernel build(const Site& site) {
  const ResampleGeometry g(site.graph, site.node);
  const auto run = [=](const Frame& frame) {
    const std::int64_t outer = frame.samples == 0 ? g.outer : g.outer / site.output().shape[0] * frame.samples;
    frame.team.split(outer * g.to, kElementsPerThread / g.inner,
                     [&](Range rows, int) { resample_rows(site, g, frame, rows); });
  };
  if (site.op<op::Resample>().axis == 0) return {"resample", run};
  return {.name = "resample",
          .run = run,
          .streamed = {site.node.input(0), site.node.output(0)},
          .whole = {site.node.inputs.begin() + 1, site.node.inputs.end()}};
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);

Kernel resample_kernel(const Site& site) { return HWY_DYNAMIC_DISPATCH(build)(site); }

}  // namespace windlass::cpu
#endif
