#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <array>

#include "base/random.hpp"
#include "base/range.hpp"

namespace windlass {
namespace {

RC_GTEST_PROP(EvenParts, TileTheWholeAndDifferByAtMostOne, ()) {
  const auto total = *rc::gen::inRange<std::int64_t>(0, 1000);
  const auto parts = *rc::gen::inRange<std::int64_t>(1, 50);
  std::int64_t covered = 0;
  for (std::int64_t i = 0; i < parts; ++i) {
    const Range part = even_part(total, parts, i);
    RC_ASSERT(part.begin == covered);
    RC_ASSERT(part.size() == total / parts + (i < total % parts ? 1 : 0));
    covered = part.end;
  }
  RC_ASSERT(covered == total);
}

// Pairs of draws fill an 8 x 8 grid evenly: chi-squared with 63 degrees of freedom is below 120 but once in 50,000.
TEST(RandomKey, NeighbouringCountersAndForksAreIndependent) {
  constexpr int kDraws = 64'000;
  const auto chi_squared = [](auto first, auto second) {
    std::array<int, 64> cells{};
    for (int i = 0; i < kDraws; ++i) ++cells.at(static_cast<int>(first(i) * 8) * 8 + static_cast<int>(second(i) * 8));
    double sum = 0;
    for (const int count : cells) sum += (count - 1000.0) * (count - 1000.0) / 1000;
    return sum;
  };
  const RandomKey key = RandomKey{1}.fork("dropout");
  EXPECT_LT(chi_squared([&](int i) { return key.unit(2 * i); }, [&](int i) { return key.unit(2 * i + 1); }), 120);
  EXPECT_LT(chi_squared([&](int i) { return key.fork(0).unit(i); }, [&](int i) { return key.fork(1).unit(i); }), 120);
  EXPECT_LT(chi_squared([&](int i) { return key.fork(i).unit(0); }, [&](int i) { return key.fork(i).unit(1); }), 120);
}

}  // namespace
}  // namespace windlass
