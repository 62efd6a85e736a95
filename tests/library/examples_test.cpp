#include <fmt/format.h>

#include <cmath>

#include "base/random.hpp"
#include "launching.hpp"

namespace windlass::testing {
namespace {

const std::filesystem::path kExamples = EXAMPLES_FOLDER;

double number_after(const std::string& text, const std::string& label) {
  const auto at = text.rfind(label);
  return at == std::string::npos ? NAN : std::stod(text.substr(at + label.size()));
}

// Feature 1 is on in rows that are 3/4 positive, and feature 2 in rows that are 1/10 so. The best loss is the mean of
// those two entropies.
TEST(Examples, LogisticRegressionFindsTheOptimumOnAnyLayout) {
  const ScratchFolder folder;
  std::string rows;
  for (int i = 0; i < 200; ++i)
    rows += fmt::format("{} 1:2\n{} 2:3\n", i % 4 > 0 ? "+1" : "-1", i % 10 > 0 ? "-1" : "+1");
  const std::string data = folder.write("rows.txt", rows);
  const auto entropy = [](double p) { return -p * std::log(p) - (1 - p) * std::log(1 - p); };
  const std::string alone = succeed({.argv = {kExamples / "logistic_regression", data, "2", "0"}});
  EXPECT_NEAR(number_after(alone, "step 1: loss "), std::log(2), 1e-6);
  EXPECT_NEAR(number_after(alone, "step 100: loss "), (entropy(0.75) + entropy(0.1)) / 2, 1e-5);
  EXPECT_EQ(succeed(on_ranks(5, {.argv = {kExamples / "logistic_regression", data, "2", "2"}})), alone);
}

TEST(Examples, MatrixFactorizationRecoversPlantedRatingsOnAnyLayout) {
  const ScratchFolder folder;
  const auto taste = [](std::uint64_t who, int factor) { return 2 * RandomKey{}.fork(who).unit(factor) - 1; };
  std::string ratings;  // their variance is 0.22
  for (int i = 0; i < 4000; ++i) {
    const std::uint64_t user = RandomKey{1}.below(60, i) << 40U;
    const std::uint64_t item = RandomKey{2}.below(40, i) + 1;
    ratings +=
        fmt::format("{} {} {}\n", user, item, 0.5 + taste(user, 0) * taste(item, 0) + taste(user, 1) * taste(item, 1));
  }
  const std::string data = folder.write("ratings.txt", ratings);
  const auto program = kExamples / "matrix_factorization";
  const double alone = number_after(succeed({.argv = {program, data, folder / "a", "0"}}), "400 samples: loss ");
  const double served =
      number_after(succeed(on_ranks(3, {.argv = {program, data, folder / "b", "1"}})), "400 samples: loss ");
  EXPECT_LT(alone, 0.01);
  EXPECT_NEAR(served, alone, 2e-4);
  EXPECT_TRUE(std::filesystem::exists(folder / "b/model/items"));
}

// The points are sorted, so no worker sees all three clusters.
TEST(Examples, KMeansFindsTheMeansOfPlantedClusters) {
  const ScratchFolder folder;
  std::string points;
  for (const auto& [x, y] : {std::pair{0, 0}, {100, 7}, {-20, 50}}) {
    for (int i = -5; i <= 5; ++i) points += fmt::format("{} {}\n", x + i, y - i);
  }
  const Command k_means{.argv = {kExamples / "kmeans", folder.write("points.txt", points), "3"}};
  EXPECT_EQ(succeed(k_means), "0 0\n100 7\n-20 50\n");
  EXPECT_EQ(succeed(on_ranks(4, k_means)), "0 0\n100 7\n-20 50\n");
}

}  // namespace
}  // namespace windlass::testing
