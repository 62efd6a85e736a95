#include <fmt/format.h>

#include <cmath>
#include <ranges>

#include "logistic/logistic_program.hpp"

namespace windlass::testing {
namespace {

TEST_F(Logistic, EverySpellingOfTheRowsGivesTheSameModel) {
  std::string untidy = "\xef\xbb\xbf# a comment\r\n\r\n";
  std::string dummy;
  for (const Example& example : train_) {
    untidy += example.positive ? "+1\tqid:7" : "-1 qid:7";
    dummy += example.positive ? "1" : "-1";
    for (const auto& [key, value] : example.features | std::views::reverse) untidy += fmt::format("\t{}:1.0", key);
    for (const auto& [key, value] : example.features) dummy += fmt::format(" {}", key - 1);
    untidy += " # more\r\n \r\n";
    dummy += '\n';
  }
  folder_.write("untidy.txt", untidy);
  folder_.write("dummy.txt", dummy);
  ASSERT_EQ(run({.argv = {"gzip", folder_ / "dummy.txt"}}).status, 0);
  const Weights clean = train(1, "clean", "--iters 150");
  EXPECT_LT(gap(train(1, "untidy", "--iters 150 --data untidy.txt"), clean), 1e-6);
  EXPECT_EQ(train(1, "dummy", "--iters 150 --data dummy.txt.gz"), clean);
}

TEST_F(Logistic, IndexZeroIsAFeatureLikeAnyOther) {
  folder_.write("zero.txt", "1 0:1\n0 1:1\n");
  const Weights weights = train(1, "run", "--data zero.txt");
  EXPECT_GT(weights.at(0), 1);
  EXPECT_NEAR(weights.at(1), -weights.at(0), 1e-3);
}

TEST_F(Logistic, TheDefaultsCopeWithDenseColumnsInAnyUnits) {
  for (const auto& [name, large, small] : {std::tuple{"plain", 1.0, 1.0}, {"wild", 1e6, 1e-5}}) {
    std::string text;
    for (int row = 0; row < 3000; ++row) {
      const double x = std::sin(row);
      const double y = std::cos(7 * row);
      text += fmt::format("{} {} {}\n", x > y ? 1 : 0, x * large, y * small);
    }
    folder_.write("dense.txt", text);
    train(1, name, "--data dense.txt --val dense.txt");
    EXPECT_GT(validation(name, "accuracy"), 0.98) << name;
  }
  EXPECT_NEAR(validation("wild", "loss"), validation("plain", "loss"), 1e-4);
}

TEST_F(Logistic, RowsWithoutLabelsArePredicted) {
  const Weights weights = train(1, "run", "--iters 50");
  folder_.write("new.txt", "1:2\n999:1\n");
  succeed(1, "predict run --data new.txt --features margin --out new.jsonl");
  const std::string text = contents("new.jsonl");
  const Json first = Json::parse(text.substr(0, text.find('\n')));
  EXPECT_NEAR(first["margin"], weights.at(kBias) + 2 * weights.at(1), 1e-6);
  EXPECT_FALSE(first.contains("label"));
  expect_failure(windlass(1, "test run --data new.txt"), 2, "new.txt:1: the row has no label");
  expect_failure(windlass(1, "predict run --features conv1 --data new.txt --out x.csv"), 2,
                 "`probability` and `margin`");
}

TEST_F(Logistic, BadRowsAreNamed) {
  const std::string rows = as_libsvm(train_);
  const auto refused = [&](int ranks, const std::string& text, const std::string& cause) {
    folder_.write("bad.txt", text);
    expect_failure(windlass(ranks, "train --net logistic --data bad.txt"), 2, cause);
  };
  refused(1, "1 1:1\n\n2 2:1\n", "bad.txt:3: the label is 2");
  refused(1, "1 1:1\n0 2:1\n-1 3:1\n", "bad.txt:3 has the label -1");
  refused(1, "1 1:1\n0 18446744073709551615:1\n", "bad.txt:2: the index 18446744073709551615 is kept for the bias");
  refused(3, rows + "1 7:x\n" + rows + rows + rows, "bad.txt:2001: \"7:x\"");
}

TEST_F(Logistic, OptionsOfTheOtherKindOfModelAreRefused) {
  expect_failure(windlass(1, "train --net logistic"), 2, "needs --data");
  expect_failure(windlass(1, "train --net logistic --data train.txt --optimizer adam"), 2, "sgd, adagrad or ftrl");
  expect_failure(windlass(1, "train --net logistic --data train.txt --clip-norm 1"), 2, "--clip-norm is for nets");
  expect_failure(windlass(1, "train --net linear.prototxt --optimizer ftrl"), 2, "is for --net logistic");
  expect_failure(windlass(1, "test --net logistic --weights train.txt --data val.txt"), 2, "is no logistic model");
}

TEST_F(Logistic, ARunThatOverflowsSavesNothing) {
  folder_.write("huge.txt", "1 1:1e30\n0 1:-1e30 2:1e30\n");
  expect_failure(windlass(1, "train --net logistic --data huge.txt --optimizer sgd --lr 1e30 --out run"), 1,
                 "not finite");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "run/model"));
}

}  // namespace
}  // namespace windlass::testing
