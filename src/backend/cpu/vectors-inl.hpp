// Helpers for Highway code. Like every -inl file here, it is included once per target.

#include <hwy/highway.h>

#include <cstdint>
#include <utility>

#if defined(WINDLASS_CPU_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WINDLASS_CPU_VECTORS_INL
#undef WINDLASS_CPU_VECTORS_INL
#else
#define WINDLASS_CPU_VECTORS_INL
#endif

#define WINDLASS_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(Floats()));

/// Passes NaN on, like maths::relu.
HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(Floats())), x); }

template <int kValue>
using Int = std::integral_constant<int, kValue>;

/// Calls `body(Int<0>)` to `body(Int<kCount - 1>)`, so that arrays of vectors indexed by it stay in registers.
template <int kCount, typename Body>
HWY_INLINE void unroll(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>)
      WINDLASS_LAMBDA { (body(Int<kIndex>()), ...); }(std::make_integer_sequence<int, kCount>());
}

/// Covers [0, count) with calls of `body(tag, vectors, first)`: runs of `kRun` whole vectors, then smaller pieces. This
/// avoids masked stores, which are very slow on some CPUs.
template <int kRun, typename Body>
HWY_INLINE void for_each_piece(std::int64_t count, const Body& body) {
  std::int64_t first = 0;
  const auto cover = [&](auto tag, auto vectors) WINDLASS_LAMBDA {
    constexpr auto kWidth = static_cast<std::int64_t>(hn::MaxLanes(decltype(tag)())) * decltype(vectors)::value;
    for (; first + kWidth <= count; first += kWidth) body(tag, vectors, first);
  };
  if constexpr (kRun > 1) cover(Floats(), Int<kRun>());
  cover(Floats(), Int<1>());
  if constexpr (kLanes > 4) cover(hn::CappedTag<float, 4>(), Int<1>());
  cover(hn::CappedTag<float, 1>(), Int<1>());
}

}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
