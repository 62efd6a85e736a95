// Products of Winograd's constant matrices with vectors of channels, in as few operations as their structure allows.

#include <array>

#include "backend/cpu/conv/winograd_matrices.hpp"

#if defined(WINDLASS_CPU_CONSTANT_MATRIX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WINDLASS_CPU_CONSTANT_MATRIX_INL
#undef WINDLASS_CPU_CONSTANT_MATRIX_INL
#else
#define WINDLASS_CPU_CONSTANT_MATRIX_INL
#endif

#include "backend/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {

template <std::size_t kCount>
using Vectors = std::array<Vector, kCount>;

/// sum + kFactor * x
template <double kFactor>
HWY_INLINE Vector add_multiple(Vector sum, Vector x) {
  if constexpr (kFactor == 0) return sum;
  if constexpr (kFactor == 1) return hn::Add(sum, x);
  if constexpr (kFactor == -1) return hn::Sub(sum, x);
  // One constant serves both signs, which saves registers.
  if constexpr (kFactor < 0) return hn::NegMulAdd(hn::Set(Floats(), -kFactor), x, sum);
  return hn::MulAdd(hn::Set(Floats(), kFactor), x, sum);
}

/// The term to start a sum from: one that needs no multiplication, if there is one.
template <std::size_t kCount>
constexpr int leading_term(const std::array<double, kCount>& row) {
  std::size_t chosen = 0;
  for (std::size_t i = 0; i < kCount; ++i) {
    if (row[i] != 0 && row[chosen] != 1) chosen = i;
  }
  return static_cast<int>(chosen);
}

/// The dot product with a row, divided by the row's leading term. Rows are named by index because GCC 14 mistakes some
/// arrays of doubles for each other as template arguments.
template <const auto& kMatrix, int kRow>
HWY_INLINE Vector unscaled_dot(const Vectors<kMatrix[0].size()>& x) {
  constexpr int kLead = leading_term(kMatrix[kRow]);
  Vector sum = x[kLead];
  unroll<kMatrix[0].size()>([&](auto i) WINDLASS_LAMBDA {
    constexpr int kI = decltype(i)::value;
    if constexpr (kI != kLead) sum = add_multiple<kMatrix[kRow][kI] / kMatrix[kRow][kLead]>(sum, x[kI]);
  });
  return sum;
}

template <const auto& kMatrix, int kRow>
constexpr double kLeadingTerm = kMatrix[kRow][leading_term(kMatrix[kRow])];

template <const auto& kMatrix, int kRow>
HWY_INLINE Vector dot(const Vectors<kMatrix[0].size()>& x) {
  const Vector sum = unscaled_dot<kMatrix, kRow>(x);
  return kLeadingTerm<kMatrix, kRow> == 1 ? sum : hn::Mul(sum, hn::Set(Floats(), kLeadingTerm<kMatrix, kRow>));
}

template <const auto& kMatrix>
constexpr auto kHalved = winograd::halved_pairs(kMatrix);

template <const auto& kMatrix>
constexpr auto kHalvedTransposed = winograd::transposed(kHalved<kMatrix>);

/// M x
template <const auto& kMatrix>
HWY_INLINE Vectors<kMatrix.size()> times(const Vectors<kMatrix[0].size()>& x) {
  constexpr int kN = kMatrix.size();
  Vectors<kN> y;
  y[0] = dot<kMatrix, 0>(x);
  unroll<kN / 2 - 1>([&](auto pair) WINDLASS_LAMBDA {
    constexpr int kJ = 2 * decltype(pair)::value + 1;
    constexpr double kScale = kLeadingTerm<kHalved<kMatrix>, kJ + 1>;
    const Vector even = dot<kHalved<kMatrix>, kJ>(x);
    const Vector odd = unscaled_dot<kHalved<kMatrix>, kJ + 1>(x);
    y[kJ] = add_multiple<kScale>(even, odd);
    y[kJ + 1] = add_multiple<-kScale>(even, odd);
  });
  if constexpr (kN % 2 == 1) y[kN - 2] = dot<kMatrix, kN - 2>(x);
  y[kN - 1] = dot<kMatrix, kN - 1>(x);
  return y;
}

/// M^T x
template <const auto& kMatrix>
HWY_INLINE Vectors<kMatrix[0].size()> transposed_times(Vectors<kMatrix.size()> x) {
  unroll<kMatrix.size() / 2 - 1>([&](auto pair) WINDLASS_LAMBDA {
    const Vector plus = x[2 * pair + 1];
    const Vector minus = x[2 * pair + 2];
    x[2 * pair + 1] = hn::Add(plus, minus);
    x[2 * pair + 2] = hn::Sub(plus, minus);
  });
  Vectors<kMatrix[0].size()> y;
  unroll<kMatrix[0].size()>([&](auto i)
                                WINDLASS_LAMBDA { y[i] = dot<kHalvedTransposed<kMatrix>, decltype(i)::value>(x); });
  return y;
}

/// M X M^T, or M^T X M. Calls `store(y, x, value)` in row-major order.
template <const auto& kMatrix, bool kTransposed, typename Load, typename Store>
HWY_INLINE void sandwich(const Load& load, const Store& store) {
  constexpr int kIn = kTransposed ? kMatrix.size() : kMatrix[0].size();
  constexpr int kOut = kTransposed ? kMatrix[0].size() : kMatrix.size();
  const auto apply = [](const Vectors<kIn>& line) WINDLASS_LAMBDA {
    if constexpr (kTransposed) {
      return transposed_times<kMatrix>(line);
    } else {
      return times<kMatrix>(line);
    }
  };
  // Real loops over the lines: unrolled, the compiler keeps every address in a register of its own, and spills.
  std::array<Vectors<kIn>, kOut> half;
#pragma GCC unroll 1
  for (int x = 0; x < kIn; ++x) {
    Vectors<kIn> column;
    unroll<kIn>([&](auto y) WINDLASS_LAMBDA { column[y] = load(y, x); });
    const auto done = apply(column);
    unroll<kOut>([&](auto y) WINDLASS_LAMBDA { half[y][x] = done[y]; });
  }
#pragma GCC unroll 1
  for (int y = 0; y < kOut; ++y) {
    const auto done = apply(half[y]);
    unroll<kOut>([&](auto x) WINDLASS_LAMBDA { store(y, x, done[x]); });
  }
}

}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
