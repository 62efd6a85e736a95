#include "graph/parameters.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace windlass {
namespace {

using ::testing::ElementsAre;
using Kind = Filler::Kind;

std::vector<float> filled(const Shape& shape, Filler filler, std::uint64_t seed = 1, const std::string& name = "w") {
  ParameterTable table;
  table.add({.name = name, .shape = shape, .filler = filler});
  std::vector<float> values(table.weight_count());
  table.initialize({.weights = values}, RandomKey{seed});
  return values;
}

double moment(const std::vector<float>& values, int power, double about = 0) {
  const auto add = [&](double sum, float value) { return sum + std::pow(value - about, power); };
  return std::accumulate(values.begin(), values.end(), 0.0, add) / static_cast<double>(values.size());
}

TEST(Parameters, ArenasArePackedByKind) {
  ParameterTable table;
  EXPECT_EQ(table.add({"a", {2, 3}}).offset, 0);
  EXPECT_EQ(table.add({"b", {5}, Parameter::Kind::running}).offset, 0);
  EXPECT_EQ(table.add({"c", {1}}).offset, 6);
  EXPECT_EQ(table.add({"d", {2}, Parameter::Kind::frozen}).offset, 5);
  EXPECT_EQ(table.weight_count(), 7);
  EXPECT_EQ(table.buffer_count(), 7);
}

TEST(Fillers, DrawFromTheirDistributions) {
  const auto uniform = filled({100'000}, {Kind::uniform, -1, 3});
  EXPECT_NEAR(std::ranges::min(uniform), -1, 1e-3);
  EXPECT_NEAR(std::ranges::max(uniform), 3, 1e-3);
  EXPECT_NEAR(moment(uniform, 2, 1), 16.0 / 12, 0.02);

  const auto normal = filled({100'000}, {Kind::normal, 5, 2});
  EXPECT_NEAR(moment(normal, 1), 5, 0.03);
  EXPECT_NEAR(moment(normal, 2, 5), 4, 0.06);
  EXPECT_NEAR(moment(normal, 4, 5), 48, 2);

  EXPECT_NEAR(std::ranges::count(filled({100'000}, {Kind::normal, 0, 1, 0.25F}), 0.0F), 75'000, 600);
}

TEST(Fillers, StructuredOnesHaveTheirShape) {
  const auto rows = filled({2, 3}, {Kind::unit_row_sums});
  EXPECT_FLOAT_EQ(rows[0] + rows[1] + rows[2], 1);
  EXPECT_FLOAT_EQ(rows[3] + rows[4] + rows[5], 1);
  EXPECT_THAT(filled({1, 4}, {Kind::bilinear}), ElementsAre(0.25, 0.75, 0.75, 0.25));
}

TEST(Fillers, DependOnTheSeedAndTheName) {
  const Filler filler{Kind::uniform, 0, 1};
  EXPECT_EQ(filled({9}, filler), filled({9}, filler));
  EXPECT_NE(filled({9}, filler), filled({9}, filler, 2));
  EXPECT_NE(filled({9}, filler), filled({9}, filler, 1, "v"));
}

}  // namespace
}  // namespace windlass
