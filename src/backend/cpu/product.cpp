#include "backend/cpu/product.hpp"

#include <algorithm>

#include "base/portable.hpp"
#include "base/range.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/product.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

constexpr bool kHas32Registers = HWY_ARCH_ARM_A64 || kLanes == 16;

/// The rows of a tile: its sums, one row of b and one value of a must fit the registers.
template <int kVectors>
constexpr int kTileRows = (kHas32Registers ? std::array{8, 8, 8, 6} : std::array{8, 6, 4, 2})[kVectors - 1];

/// Rows from `first`; a tile that reaches past the last row repeats it.
template <int kRows, int kVectors, bool kFull>
HWY_INLINE void multiply_tile(const Product& p, int first) {
  const Floats d;
  const auto row = [&](int r) WINDLASS_LAMBDA { return kFull ? first + r : std::min(first + r, p.rows - 1); };
  const auto column = [](int v, int last) WINDLASS_LAMBDA { return v == kVectors - 1 ? last : v * kLanes; };
  std::array<std::array<Vector, kVectors>, kRows> sums;
  const auto for_each_sum = [&](const auto& body) WINDLASS_LAMBDA {
    unroll<kRows>([&](auto r)
                      WINDLASS_LAMBDA { unroll<kVectors>([&](auto v) WINDLASS_LAMBDA { body(sums[r][v], r, v); }); });
  };
  for_each_sum([&](Vector& sum, int, int) WINDLASS_LAMBDA { sum = hn::Zero(d); });

  std::array<const float*, kRows> a;
  unroll<kRows>([&](auto r) WINDLASS_LAMBDA { a[r] = p.a + p.a_rows[row(r)]; });
  const std::int64_t a_step = p.a_step;
  const std::int64_t b_step = p.b_step;
  const int b_last = p.b_last;
  auto [wanted, wanted_step] = p.ahead != nullptr ? p.ahead->take(std::int64_t{p.runs} * p.depth, p.b)
                                                  : Prefetcher::Stretch{reinterpret_cast<const std::byte*>(p.b), 0};
  int run = 0;
  do {
    const float* b = p.b + run * p.b_run_step;
    std::int64_t k = run * p.a_run_step;
    const std::int64_t end = k + p.depth * a_step;
    for (; k != end; k += a_step, b += b_step, wanted += wanted_step) {
      __builtin_prefetch(wanted, 0, 2);
      std::array<Vector, kVectors> right;
      unroll<kVectors>([&](auto v) WINDLASS_LAMBDA { right[v] = hn::LoadU(d, b + column(v, b_last)); });
      unroll<kRows>([&](auto r) WINDLASS_LAMBDA {
        const Vector left = hn::Set(d, a[r][k]);
        unroll<kVectors>([&](auto v) WINDLASS_LAMBDA { sums[r][v] = hn::MulAdd(left, right[v], sums[r][v]); });
      });
    }
  } while (++run < p.runs);

  const int c_last = p.c_last;
  std::array<std::int64_t, kRows> at;
  unroll<kRows>([&](auto r) WINDLASS_LAMBDA { at[r] = p.c_rows[row(r)]; });
  if (const float* bias = p.bias) {
    for_each_sum([&](Vector& sum, int, int v)
                     WINDLASS_LAMBDA { sum = hn::Add(sum, hn::LoadU(d, bias + column(v, c_last))); });
  }
  if (const float* addend = p.addend) {
    for_each_sum([&](Vector& sum, int r, int v)
                     WINDLASS_LAMBDA { sum = hn::Add(sum, hn::LoadU(d, addend + at[r] + column(v, c_last))); });
  }
  if (p.relu) for_each_sum([&](Vector& sum, int, int) WINDLASS_LAMBDA { sum = relu(sum); });
  for_each_sum([&, c = p.c](Vector& sum, int r, int v)
                   WINDLASS_LAMBDA { hn::StoreU(sum, d, c + at[r] + column(v, c_last)); });
}

template <int kVectors>
void multiply(const Product& p) {
  constexpr int kRows = kTileRows<kVectors>;
  static_assert(kRowMultiple % kRows == 0);
  int first = 0;
  for (; first + kRows <= p.rows; first += kRows) multiply_tile<kRows, kVectors, true>(p, first);
  const int left = p.rows - first;
  if (left > 4) return multiply_tile<kRows, kVectors, false>(p, first);
  if (left > 2) return multiply_tile<std::min(kRows, 4), kVectors, false>(p, first);
  if (left > 0) multiply_tile<2, kVectors, false>(p, first);
}

Multiplier build() { return {kLanes, kHas32Registers ? 4 : 2, {multiply<1>, multiply<2>, multiply<3>, multiply<4>}}; }

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);
int widest_lanes() { return HWY_DYNAMIC_DISPATCH(build)().lanes; }

int lanes_for(std::int64_t row_length) {
  constexpr bool kHasAvx2 = (HWY_TARGETS & HWY_AVX2) != 0;
  const int widest = widest_lanes();
  return kHasAvx2 && widest == 16 && row_length < widest ? 8 : widest;
}

Multiplier multiplier(int lanes) { return WINDLASS_DISPATCH_FOR(lanes, build)(); }

std::vector<Panel> Multiplier::panels(std::int64_t columns) const {
  const auto vectors = static_cast<int>(ceil_div<std::int64_t>(columns, lanes));
  // An odd vector makes a panel of three rather than one of its own.
  const int count = panel_vectors == 2 ? std::max(vectors / 2, 1) : ceil_div(vectors, panel_vectors);
  std::vector<Panel> all;
  for (int i = 0; i < count; ++i) {
    const Range part = even_part(vectors, count, i);
    const auto first = static_cast<int>(part.begin) * lanes;
    const auto width = static_cast<int>(part.size()) * lanes;
    all.push_back({first, width / lanes, width, std::min(width, static_cast<int>(columns) - first) - lanes});
  }
  return all;
}

std::vector<std::int32_t> even_rows(std::int64_t count, std::int64_t step) {
  std::vector<std::int32_t> rows(count);
  for (std::int64_t i = 0; i < count; ++i) rows[i] = static_cast<std::int32_t>(i * step);
  return rows;
}

}  // namespace windlass::cpu
#endif
