#include "optim/sparse_rule.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <vector>

namespace windlass {
namespace {

using Kind = SparseRule::Kind;

/// The textbook form of each rule, in double, which visits the weight at every step.
struct EagerWeight {
  SparseRule rule;
  double weight = 0;
  double squares = 0;
  double z = 0;
  double steps = 0;

  static double shrunk(double value, double by) { return value > by ? value - by : (value < -by ? value + by : 0); }
  double rate() const { return rule.rate / (rule.kind == Kind::sgd ? rule.batch : 1 + std::sqrt(squares)); }

  void step(double gradient) {
    const double old_rate = rate();
    squares += gradient * gradient;
    const double l1 = rule.l1 * rule.batch;
    const double l2 = rule.l2 * rule.batch;
    z += gradient - (1 / rate() - 1 / old_rate) * weight;
    ++steps;
    weight = rule.kind == Kind::ftrl ? shrunk(-z, l1 * steps) / (1 / rate() + l2 * steps)
                                     : shrunk(weight - rate() * gradient, rate() * l1) / (1 + rate() * l2);
  }
};

rc::Gen<std::vector<int>> mostly_idle() {
  return rc::gen::container<std::vector<int>>(
      rc::gen::weightedOneOf<int>({{3, rc::gen::just(0)}, {1, rc::gen::resize(100, rc::gen::inRange(-9, 9))}}));
}

RC_GTEST_PROP(SparseRule, MakesUpExactlyForTheStepsThatAKeyMissed, ()) {
  const SparseRule rule{.kind = *rc::gen::element(Kind::sgd, Kind::adagrad, Kind::ftrl),
                        .rate = 0.3F,
                        .l1 = *rc::gen::element(0.0F, 0.002F),
                        .l2 = *rc::gen::element(0.0F, 1e-9F, 0.01F),
                        .batch = 8};
  EagerWeight eager{rule};
  std::vector<float> row(rule.width());
  std::int64_t step = 0;
  for (const int amount : *mostly_idle()) {
    const auto gradient = static_cast<float>(amount) / 3;
    eager.step(gradient);
    if (amount != 0) rule.update(5, row.data(), &gradient, 1, step);
    RC_ASSERT(std::abs(rule.weight(5, row.data(), ++step) - eager.weight) < 1e-5);
  }
}

RC_GTEST_PROP(SparseRule, LearnsTheSameFromAFeatureInAnyUnit, ()) {
  const SparseRule rule{.kind = *rc::gen::element(Kind::adagrad, Kind::ftrl), .scaled = true, .rate = 0.3F};
  const float unit = *rc::gen::element(1e-5F, 1e6F);
  std::vector<float> plain(rule.width());
  std::vector<float> other(rule.width());
  for (const int amount : *mostly_idle()) {
    const auto value = static_cast<float>(amount);
    rule.update(5, plain.data(), std::array{value / 2, std::abs(value)}.data(), 1, 0);
    rule.update(5, other.data(), std::array{unit * value / 2, unit * std::abs(value)}.data(), 1, 0);
    RC_ASSERT(std::abs(rule.weight(5, plain.data(), 1) - unit * rule.weight(5, other.data(), 1)) < 1e-5);
  }
}

TEST(SparseRule, StartsFromAGivenWeightAndSparesTheBias) {
  for (const SparseRule& rule : {SparseRule{Kind::sgd, false, 0.1F, 1, 1},
                                 {Kind::adagrad, true, 0.1F, 1, 1},
                                 {Kind::ftrl, false, 0.1F, 1, 1},
                                 {Kind::ftrl, true, 0.1F, 1, 1}}) {
    std::vector<float> row(rule.width());
    rule.start(row.data(), 0.75F);
    rule.update(SparseRule::kBiasKey, row.data(), std::array{0.0F, 1.0F}.data(), 1, 0);
    EXPECT_FLOAT_EQ(rule.weight(SparseRule::kBiasKey, row.data(), 1000), 0.75F);
    EXPECT_EQ(rule.weight(5, row.data(), 1000), 0);
  }
}

}  // namespace
}  // namespace windlass
