// Ops that walk strided tensors element by element. The loops are plain: the compiler vectorises them for each target.

#include <algorithm>
#include <array>
#include <numeric>

#include "backend/cpu/kernel.hpp"
#include "backend/maths.hpp"
#include "graph/strides.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

/// Calls `row(offsets, length)` for each stretch of `steps` along the walk's last axis.
template <typename Row>
HWY_INLINE void for_each_row(const Walk& walk, Range steps, const Row& row) {
  const std::int64_t width = walk.extents[walk.axes - 1];
  const std::int64_t height = walk.axes > 1 ? walk.extents[walk.axes - 2] : 1;
  const Walk::Offsets down = walk.strides[std::max(walk.axes - 2, 0)];
  for (std::int64_t step = steps.begin; step < steps.end;) {
    Walk::Offsets at = walk.offsets(step);
    const std::int64_t length = std::min(width - step % width, steps.end - step);
    const std::int64_t rows = length < width ? 1 : std::min(height - step / width % height, (steps.end - step) / width);
    for (std::int64_t r = 0; r < rows; ++r) {
      row(at, length);
      for (int i = 0; i < Walk::kOperands; ++i) at.of[i] += down.of[i];
    }
    step += rows * length;
  }
}

/// y = function(a, b) over the first `count` steps of a walk of (y, a, b).
template <typename Function>
// NOLINTNEXTLINE(readability-non-const-parameter): it misses the write in the generic lambda
void map(const Team& team, const Walk& walk, std::int64_t count, Function function, float* y, const float* a,
         const float* b) {
  team.split(count, kElementsPerThread, [&](Range steps, int) HWY_ATTR {
    const auto [y_step, a_step, b_step] = walk.strides[walk.axes - 1].of;
    const auto rows = [&, f = function](auto y_stride, auto a_stride, auto b_stride) HWY_ATTR {
      for_each_row(walk, steps, [&](Walk::Offsets at, std::int64_t length) HWY_ATTR {
      // An output may be an input's very memory, but never overlaps it at a shift.
#pragma omp simd
        for (std::int64_t i = 0; i < length; ++i) {
          y[at.of[0] + i * y_stride] = f(a[at.of[1] + i * a_stride], b[at.of[2] + i * b_stride]);
        }
      });
    };
    constexpr std::integral_constant<int, 1> kDense;
    constexpr std::integral_constant<int, 0> kRepeated;
    if (y_step == 1 && a_step == 1 && b_step == 1) return rows(kDense, kDense, kDense);
    if (y_step == 1 && a_step == 1 && b_step == 0) return rows(kDense, kDense, kRepeated);
    rows(y_step, a_step, b_step);
  });
}

constexpr auto kFirst = [](float a, float) HWY_ATTR { return a; };

/// A walk has the batch as its outermost axis, so its first steps are the first samples.
Kernel streaming(const Site& site, TensorId y, Kernel kernel) {
  const Shape& shape = site.graph[y].shape;
  for (const TensorId id : site.node.tensors()) {
    (!shape.empty() && site.graph[id].shape[0] == shape[0] ? kernel.streamed : kernel.whole).push_back(id);
  }
  return kernel;
}

/// The steps of a walk over `shape` that the frame's samples take.
std::int64_t steps_of(const Frame& frame, const Walk& walk, const Shape& shape) {
  return frame.samples == 0 ? walk.count : walk.count / shape[0] * frame.samples;
}

template <typename Function>
Kernel map_kernel(const Site& site, Function function, TensorId y, TensorId a, TensorId b) {
  const Graph& graph = site.graph;
  const Walk walk = make_walk(graph[y].shape, {strides_of(graph[y]), strides_of(graph[a]), strides_of(graph[b])});
  const auto run = [=](const Frame& frame) {
    map(frame.team, walk, steps_of(frame, walk, site.graph[y].shape), function, frame.at(y), frame.at(a), frame.at(b));
  };
  return streaming(site, y, {"map", run});
}

/// y = function(a, b) for `count` elements side by side.
using Row = std::function<void(float* y, const float* a, const float* b, std::int64_t count)>;

template <typename Function>
Row row_of(Function function) {
  // NOLINTNEXTLINE(readability-non-const-parameter): it misses the write in the loop
  return [function](float* y, const float* a, const float* b, std::int64_t count) HWY_ATTR {
    const Function f = function;
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) {
      if constexpr (std::is_invocable_v<Function, float>) {
        y[i] = f(a[i]);
      } else {
        y[i] = f(a[i], b[i]);
      }
    }
  };
}

/// For operands of one shape. They nearly always lie alike, so each of the many functions is compiled for that case
/// alone, and an operand in another layout is gathered first.
Kernel row_kernel(const Site& site, const Row& row, TensorId a_id, TensorId b_id) {
  const Tensor& output = site.output();
  const Walk walk =
      make_walk(output.shape, {strides_of(output), strides_of(site.graph[a_id]), strides_of(site.graph[b_id])});
  const auto run = [=](const Frame& frame) {
    float* y = frame.at(site.node.output(0));
    const float* a = frame.at(a_id);
    const float* b = frame.at(b_id);
    frame.team.split(steps_of(frame, walk, site.output().shape), kElementsPerThread, [&](Range steps, int) HWY_ATTR {
      if (walk.axes == 1) {
        row(y + steps.begin, a + steps.begin, b + steps.begin, steps.size());
        return;
      }
      const Walk::Offsets step = walk.strides[walk.axes - 1];
      for_each_row(walk, steps, [&](Walk::Offsets at, std::int64_t length) HWY_ATTR {
        constexpr std::int64_t kGathered = 256;
        std::array<std::array<float, kGathered>, 2> gathered;
        for (std::int64_t first = 0; first < length; first += kGathered) {
          const std::int64_t count = std::min(kGathered, length - first);
          for (std::int64_t i = 0; i < count; ++i) {
            gathered[0][i] = a[at.of[1] + (first + i) * step.of[1]];
            gathered[1][i] = b[at.of[2] + (first + i) * step.of[2]];
          }
          row(y + at.of[0] + first, gathered[0].data(), gathered[1].data(), count);
        }
      });
    });
  };
  return streaming(site, site.node.output(0), {"map", run});
}

/// Copy, Transpose, Slice and Concat: boxes of the inputs go to boxes of the output.
Kernel copy_kernel(const Site& site) {
  struct Box {
    TensorId source;
    std::int64_t from;
    std::int64_t to;
    Walk walk;
  };
  std::vector<Box> boxes;
  const Shape y_strides = strides_of(site.output());
  const auto* transpose = std::get_if<op::Transpose>(&site.node.op);
  std::int64_t to = 0;
  for (const TensorId id : site.node.inputs) {
    const Tensor& x = site.graph[id];
    const Shape strides = transpose != nullptr ? strides_of(x, transpose->axes) : strides_of(x);
    const auto* slice = std::get_if<op::Slice>(&site.node.op);
    const auto* concat = std::get_if<op::Concat>(&site.node.op);
    boxes.push_back({id, slice != nullptr ? slice->begin * strides[slice->axis] : 0, to,
                     make_walk(concat != nullptr ? x.shape : site.output().shape, {y_strides, strides, strides})});
    if (concat != nullptr) to += x.shape[concat->axis] * y_strides[concat->axis];
  }
  const auto run = [=](const Frame& frame) {
    for (const Box& box : boxes) {
      const float* x = frame.at(box.source) + box.from;
      float* y = frame.at(site.node.output(0)) + box.to;
      map(frame.team, box.walk, steps_of(frame, box.walk, site.output().shape), kFirst, y, x, x);
    }
  };
  const bool moves_samples = transpose != nullptr
                                 ? !transpose->axes.empty() && transpose->axes[0] != 0
                                 : !site.node.is<op::Copy>() && site.input(0).shape[0] != site.output().shape[0];
  return moves_samples ? Kernel{"copy", run} : streaming(site, site.node.output(0), {"copy", run});
}

double sum_of(const float* x, std::int64_t length) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::int64_t i = 0; i < length; ++i) sum += x[i];
  return sum;
}

/// Each thread sums its part of the input in double precision; the parts are then added in order.
Kernel sum_kernel(const Site& site) {
  const Walk walk = make_walk(site.input(0).shape, {strides_of(site.input(0)), strides_of(site.output())});
  const std::int64_t outputs = site.output().count();
  const std::int64_t grain = std::max(kElementsPerThread, 8 * outputs);
  const int parts = site.team.parts(walk.count, grain);
  ScratchLayout scratch;
  const auto partials = scratch.reserve<double>(outputs, parts);
  const auto run = [=](const Frame& frame) HWY_ATTR {
    const float* x = frame.at(site.node.input(0));
    site.team.split(walk.count, grain, [&](Range steps, int part) HWY_ATTR {
      double* sums = partials.in(frame, part);
      std::fill_n(sums, outputs, 0.0);
      const std::int64_t stride = walk.strides[walk.axes - 1].of[1];  // the output has the input's layout: 0 or 1
      for_each_row(walk, steps, [&](Walk::Offsets at, std::int64_t length) HWY_ATTR {
        if (stride == 0) {
          sums[at.of[1]] += sum_of(x + at.of[0], length);
        } else {
          for (std::int64_t i = 0; i < length; ++i) sums[at.of[1] + i * stride] += x[at.of[0] + i];
        }
      });
    });
    double* sums = partials.in(frame);
    for (int part = 1; part < parts; ++part)
      std::transform(sums, sums + outputs, partials.in(frame, part), sums, std::plus());
    std::transform(sums, sums + outputs, frame.at(site.node.output(0)),
                   [](double sum) { return static_cast<float>(sum); });
  };
  return {"sum", run, scratch.bytes()};
}

Kernel build(const Site& site) {
  const TensorId y = site.node.output(0);
  const TensorId a = site.node.input(0);
  const TensorId b = site.node.input(1);
  const auto of_two = [&](auto function) { return map_kernel(site, function, y, a, b); };
  const auto as_row = [](auto function) { return row_of(function); };
  if (site.node.is<op::Unary>()) return row_kernel(site, maths::with_functor(site.op<op::Unary>(), as_row), a, a);
  if (site.node.is<op::UnaryGrad>())
    return row_kernel(site, maths::with_functor(site.op<op::UnaryGrad>(), as_row), a, b);
  if (site.node.is<op::Binary>()) return maths::with_functor(site.op<op::Binary>(), of_two);
  if (site.node.is<op::Blend>()) return map_kernel(site, maths::Blend{site.op<op::Blend>()}, a, a, b);
  return site.node.is<op::Sum>() ? sum_kernel(site) : copy_kernel(site);
}

void add(const Team& team, const float* a, const float* b, float* y, std::int64_t count) {
  const Walk dense{.axes = 1, .count = count, .extents = {count}, .strides = {{{1, 1, 1}}}};
  map(team, dense, count, maths::Binary<op::BinaryFunction::add>(), y, a, b);
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);
HWY_EXPORT(add);

Kernel elementwise_kernel(const Site& site) { return HWY_DYNAMIC_DISPATCH(build)(site); }

void add_arrays(const Team& team, const float* a, const float* b, float* y, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(add)(team, a, b, y, count);
}

}  // namespace windlass::cpu
#endif
