#include "optim/schedule.hpp"

#include <gmock/gmock.h>

#include <numbers>

namespace windlass {
namespace {

void expect_rates(RateSchedule schedule, const std::vector<double>& factors) {
  schedule.base_rate = 0.5;
  for (std::size_t step = 0; step < factors.size(); ++step) {
    EXPECT_NEAR(learning_rate(schedule, step), 0.5 * factors[step], 1e-15) << "step " << step;
  }
}

TEST(Schedule, Fixed) { expect_rates({.gamma = 0.1}, {1, 1, 1}); }

TEST(Schedule, Step) {
  expect_rates({.policy = RatePolicy::step, .gamma = 0.1, .step_size = 2}, {1, 1, 0.1, 0.1, 0.01});
}

TEST(Schedule, Exp) { expect_rates({.policy = RatePolicy::exp, .gamma = 0.5}, {1, 0.5, 0.25}); }

TEST(Schedule, Inv) { expect_rates({.policy = RatePolicy::inv, .gamma = 3, .power = 2}, {1, 1.0 / 16, 1.0 / 49}); }

TEST(Schedule, PolyStaysAtZeroPastItsEnd) {
  expect_rates({.policy = RatePolicy::poly, .power = 2, .total_steps = 4}, {1, 0.5625, 0.25, 0.0625, 0, 0});
}

TEST(Schedule, Sigmoid) {
  expect_rates({.policy = RatePolicy::sigmoid, .gamma = -std::numbers::ln2, .step_size = 1},
               {2.0 / 3, 0.5, 1.0 / 3, 0.2});
}

TEST(Schedule, MultistepPassesOneValueAStepAsCaffeDoes) {
  for (const auto& values : std::vector<std::vector<std::int64_t>>{{}, {2, 5}, {0, 0, 3}, {4, 1, 2, 9}}) {
    std::vector<double> factors;
    std::size_t passed = 0;
    for (int step = 0; step < 12; ++step) {
      if (passed < values.size() && step >= values[passed]) ++passed;
      factors.push_back(std::pow(0.5, passed));
    }
    expect_rates({.policy = RatePolicy::multistep, .gamma = 0.5, .step_values = values}, factors);
  }
}

}  // namespace
}  // namespace windlass
