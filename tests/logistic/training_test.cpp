#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <sstream>

#include "logistic/logistic_program.hpp"

namespace windlass::testing {
namespace {

double number_after(const std::string& text, const std::string& name) {
  return std::stod(text.substr(text.find(name) + name.size()));
}

/// Plain SGD in file order. Each of `workers` takes `local_steps` steps on every workers-th row of each batch, and
/// their models are then averaged.
Weights reference_sgd(const std::vector<Example>& examples, int steps, int workers, int local_steps) {
  constexpr int kBatch = 30;
  constexpr double kRate = 0.5;
  Weights shared;
  for (int first = 0; first < steps; first += local_steps) {
    Weights mean;
    for (int worker = 0; worker < workers; ++worker) {
      Weights own = shared;
      for (int step = first; step < std::min(steps, first + local_steps); ++step) {
        const Weights before = own;
        for (int row = worker; row < kBatch; row += workers) {
          const Example& example = examples[(step * kBatch + row) % examples.size()];
          const double error = 1 / (1 + std::exp(-margin_of(example, before))) - (example.positive ? 1 : 0);
          const double change = kRate * error * workers / kBatch;
          own[kBias] -= change;
          for (const auto& [key, value] : example.features) own[key] -= change * value;
        }
      }
      for (const auto& [key, value] : own) mean[key] += value / workers;
    }
    shared = mean;
  }
  return shared;
}

TEST_F(Logistic, SgdAndLocalStepsMatchAPlainReference) {
  const std::string options = "--optimizer sgd --lr 0.5 --global-batch 30 --iters 75 --sharding round-robin";
  EXPECT_LT(gap(train(1, "one", options), reference_sgd(train_, 75, 1, 1)), 1e-5);
  EXPECT_LT(gap(train(4, "local", options + " --servers 1 --push-every 4"), reference_sgd(train_, 75, 3, 4)), 1e-5);
}

// Averaging after every step is plain SGD, but for the order of a step and its penalty.
TEST_F(Logistic, AveragingChargesARareKeyNoPenaltyForTheStepsBeforeIt) {
  const std::string options = "--optimizer sgd --lr 0.5 --global-batch 30 --iters 200 --l2 0.02 --sharding round-robin";
  EXPECT_LT(gap(train(3, "averaged", options + " --average"), train(1, "one", options)), 1e-3);
}

TEST_F(Logistic, OneGlobalBatchGivesOneModelOnAnyLayoutAndRepeatsBitForBit) {
  folder_.write("real.txt", as_libsvm(planted_examples(2000, 1, true)));
  const std::string options = "--data real.txt --optimizer ftrl --l1 1e-4 --l2 1e-4 --global-batch 50 --iters 60";
  const Weights alone = train(1, "alone", options);
  EXPECT_LT(gap(train(3, "allreduce", options), alone), 1e-5);
  const Weights served = train(5, "served", options + " --servers 2");
  EXPECT_LT(gap(served, alone), 1e-5);
  EXPECT_EQ(train(5, "again", options + " --servers 2 --threads 2"), served);
}

TEST_F(Logistic, WorkersWithoutRowsTakePart) {
  EXPECT_LT(gap(train(3, "three", "--global-batch 2 --iters 40"), train(1, "one", "--global-batch 2 --iters 40")),
            1e-5);
}

TEST_F(Logistic, EveryRelaxedModeLearnsAsMuch) {
  const std::string options = "--val val.txt --global-batch 48 --epochs 4 --checkpoint-every 70";
  train(1, "exact", options);
  int number = 0;
  for (const char* mode : {"--sync ssp --staleness 1", "--sync asp", "--backup-workers 1", "--sync asp --push-every 3",
                           "--backup-workers 1 --average"}) {
    const std::string run = std::to_string(++number);
    train(5, run, fmt::format("{} --servers 2 {}", options, mode));
    EXPECT_LT(validation(run, "loss"), validation("exact", "loss") + 0.04) << mode;
    EXPECT_EQ(summary(run)["iterations"], summary("exact")["iterations"]) << mode;
  }
}

// At the minimum, the loss's gradient cancels the penalties', and is within L1 wherever a weight is zero.
TEST_F(Logistic, EveryRuleMinimisesTheSamePenalisedLoss) {
  constexpr double kL1 = 0.002;
  constexpr double kL2 = 0.02;
  for (const std::string rule : {"sgd", "adagrad", "ftrl"}) {
    const Weights weights = train(
        1, rule, fmt::format("--optimizer {} --lr 2 --l1 {} --l2 {} --global-batch 2000 --iters 1500", rule, kL1, kL2));
    Weights gradient;
    for (const Example& example : train_) {
      const double error = (1 / (1 + std::exp(-margin_of(example, weights))) - (example.positive ? 1 : 0)) / 2000;
      gradient[kBias] += error;
      for (const auto& [key, value] : example.features) gradient[key] += error * value;
    }
    for (const auto& [key, slope] : gradient) {
      if (!weights.contains(key)) {
        EXPECT_LT(std::abs(slope), kL1 + 2e-4) << rule;
      } else {
        const double weight = weights.at(key);
        EXPECT_NEAR(slope, key == kBias ? 0 : -std::copysign(kL1, weight) - kL2 * weight, 2e-4) << rule;
      }
    }
    EXPECT_LT(weights.size(), gradient.size() / 2) << rule;
  }
}

TEST_F(Logistic, ARunContinuesOnAnotherLayout) {
  const std::string options = "--l2 1e-3 --global-batch 40 --iters ";
  const Weights whole = train(1, "whole", options + "50");
  train(1, "same", options + "20");
  EXPECT_EQ(train(1, "same", options + "50"), whole);
  train(4, "moved", options + "15 --servers 2");
  train(3, "moved", options + "30");
  EXPECT_LT(gap(train(4, "moved", options + "50 --servers 3"), whole), 1e-5);
  train(3, "moved", options + "60 --servers 1 --sync asp");
  EXPECT_EQ(summary("moved")["iterations"], 60);
  expect_failure(windlass(1, "train --net logistic --data val.txt --out moved " + options + "70"), 2, "training data");
}

TEST_F(Logistic, AKillWhileTheBestModelIsReplacedLeavesTheOldOrTheNew) {
  namespace fs = std::filesystem;
  const std::string options = "--val val.txt --val-every 10 --iters ";
  const Weights old = train(1, "old", options + "10");
  const Weights better = train(1, "better", options + "20");
  ASSERT_EQ(model_of("better/best"), better);

  // The job was at its last checkpoint, so the next one trains nothing, and only mends the folder.
  const auto after_kill = [&](const std::string& run, const std::vector<std::string>& missing) {
    fs::copy(folder_ / "old", folder_ / run, fs::copy_options::recursive);
    fs::create_directories(folder_ / run / "best/next/step-20");
    fs::copy(folder_ / "better/best/model", folder_ / run / "best/next/step-20/model");
    fs::copy(folder_ / "better/best/best.json", folder_ / run / "best/next");
    fs::remove(folder_ / run / "summary.json");
    for (const std::string& name : missing) ASSERT_GT(fs::remove_all(folder_ / run / "best" / name), 0) << name;
    train(1, run, options + "10");
    EXPECT_FALSE(fs::exists(folder_ / run / "best/next"));
  };
  after_kill("writing", {"next/best.json", "next/step-20/model/checkpoint.json"});
  EXPECT_EQ(model_of("writing/best"), old);
  EXPECT_EQ(summary("writing")["best"], summary("old")["best"]);
  after_kill("swapping", {"model"});
  EXPECT_EQ(model_of("swapping/best"), better);
  EXPECT_EQ(summary("swapping")["best"], summary("better")["best"]);
}

TEST_F(Logistic, TrainingStartsFromAnotherRunsWeights) {
  const Weights first = train(1, "first", "--iters 30");
  EXPECT_LT(gap(train(3, "second", "--weights first --optimizer ftrl --iters 0 --servers 1"), first), 1e-6);
  EXPECT_EQ(train(2, "third", "--weights first --iters 0"), first);

  const Weights whole = train(1, "whole", "--weights first --iters 20");
  train(1, "halves", "--weights first --iters 10");
  std::filesystem::remove_all(folder_ / "first");
  EXPECT_EQ(train(1, "halves", "--weights first --iters 20"), whole);
}

TEST_F(Logistic, ScoresAndPredictionsOverAllRanksAreThoseOfTheSavedModel) {
  const Weights weights = train(4, "run", "--val val.txt --servers 1 --optimizer ftrl --l1 3e-3 --epochs 2");
  std::vector<double> margins;
  double loss = 0;
  double correct = 0;
  for (const Example& example : held_out_) {
    const double margin = margins.emplace_back(margin_of(example, weights));
    loss += std::log1p(std::exp(example.positive ? -margin : margin)) / 2501;
    correct += (margin > 0) == example.positive ? 1 : 0;
  }
  double pairs = 0;
  double won = 0;
  for (std::size_t i = 0; i < margins.size(); ++i) {
    for (std::size_t j = 0; j < margins.size() && held_out_[i].positive; ++j) {
      pairs += held_out_[j].positive ? 0 : 1;
      if (!held_out_[j].positive) won += margins[i] == margins[j] ? 0.5 : (margins[i] > margins[j] ? 1 : 0);
    }
  }
  EXPECT_NEAR(validation("run", "loss"), loss, 1e-6);
  EXPECT_NEAR(validation("run", "accuracy"), correct / 2501, 1e-9);
  EXPECT_NEAR(validation("run", "auc"), won / pairs, 1e-5);

  const std::string scores = succeed(3, "test run");
  EXPECT_NEAR(number_after(scores, "loss:"), loss, 1e-5);
  EXPECT_NEAR(number_after(scores, "auc:"), won / pairs, 1e-5);
  const auto checkpoint = std::filesystem::directory_iterator(folder_ / "run/checkpoints")->path().string();
  EXPECT_NEAR(number_after(succeed(1, "test --net logistic --data val.txt --weights " + checkpoint), "loss:"), loss,
              1e-5);

  succeed(2, "predict run --data val.txt --out rows.jsonl");
  std::istringstream lines(contents("rows.jsonl"));
  std::size_t row = 0;
  for (std::string line; std::getline(lines, line); ++row) {
    const Json prediction = Json::parse(line);
    ASSERT_NEAR(prediction["probability"], 1 / (1 + std::exp(-margins.at(row))), 1e-6) << line;
    ASSERT_EQ(prediction["label"], held_out_[row].positive ? 1 : 0) << line;
  }
  EXPECT_EQ(row, held_out_.size());
}

TEST_F(Logistic, TheDefaultsReachTheKnownScoresOfA9a) {
  const auto a9a = std::filesystem::absolute("../shared/data/a9a");
  if (!std::filesystem::exists(a9a)) GTEST_SKIP() << a9a << " is absent";
  const auto data = fmt::format("--data {0}/a9a_123d_train.libsvm --val {0}/a9a_123d_test.dummy", a9a.string());
  train(1, "alone", data);
  train(5, "served", data + " --servers 2");
  for (const char* run : {"alone", "served"}) {
    EXPECT_LE(validation(run, "loss"), 0.327);
    EXPECT_GE(validation(run, "auc"), 0.900);
  }
}

}  // namespace
}  // namespace windlass::testing
