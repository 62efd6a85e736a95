#include "formats/solver.hpp"

#include "formats/net_files.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class CaffeSolver : public NetFiles {
 protected:
  /// The fields start on line 2.
  Solver read(const std::string& fields, const std::string& policy = "fixed") const {
    return read_solver(folder_.write("solver.prototxt", "base_lr: 0.5 lr_policy: '" + policy + "'\n" + fields));
  }

  std::string refusal_of(const std::string& fields, const std::string& policy = "fixed") const {
    return refusal([&] { read(fields, policy); });
  }
};

TEST_F(CaffeSolver, ReadsTheCountsOfARun) {
  const Solver solver = read(
      "max_iter: 90 iter_size: 4 clip_gradients: 10 test_iter: 3 test_interval: 30 test_initialization: false "
      "display: 5 average_loss: 6 snapshot: 45 snapshot_prefix: 'p' random_seed: 0 solver_mode: GPU");
  EXPECT_THAT((std::vector{solver.max_iter, solver.optimizer.schedule.total_steps, solver.iter_size, solver.test_iter,
                           solver.test_interval, solver.display, solver.average_loss, solver.snapshot}),
              ElementsAre(90, 90, 4, 3, 30, 5, 6, 45));
  EXPECT_EQ(solver.optimizer.clip_norm, 2.5F);
  EXPECT_FALSE(solver.test_initialization);
  EXPECT_EQ(solver.snapshot_prefix, "p");
  EXPECT_EQ(solver.random_seed, 0U);
}

TEST_F(CaffeSolver, NegativeValuesSwitchOffClippingAndTheSeed) {
  const Solver solver = read("clip_gradients: -1 random_seed: -1 test_iter: 0 test_interval: 0");
  EXPECT_FALSE(solver.optimizer.clip_norm);
  EXPECT_FALSE(solver.random_seed);
  EXPECT_EQ(solver.test_iter, 0);
}

TEST_F(CaffeSolver, FindsItsNetsAndWeightsBesideIt) {
  const std::string train = folder_.write("a.prototxt", "");
  const std::string test = folder_.write("b.prototxt", "");
  const std::string weights = folder_.write("w.caffemodel", "");
  const Solver solver = read(
      "train_net: 'a.prototxt' test_net: 'b.prototxt' weights: 'w.caffemodel , x ,' weights: 'y' "
      "train_state { level: 2 } test_state { stage: 's' stage: 't' }");
  EXPECT_EQ(solver.model.train.path, train);
  EXPECT_EQ(solver.model.train.level, 2);
  EXPECT_EQ(solver.model.test.path, test);
  EXPECT_THAT(solver.model.test.stages, ElementsAre("s", "t"));
  EXPECT_THAT(solver.weights, ElementsAre(weights, "x", "y"));
}

TEST_F(CaffeSolver, TestNetsComeInCaffesOrder) {
  const Solver solver = read(
      "net: 'general' test_net: 'named' test_net_param {} test_iter: [1, 2, 3] "
      "test_state { stage: 'a' } test_state { stage: 'b' } test_state { stage: 'c' }");
  EXPECT_EQ(solver.model.test.test_net_param, 0);
  ASSERT_EQ(solver.model.further_tests.size(), 2);
  EXPECT_EQ(solver.model.further_tests[0].net.path, "named");
  const auto& [last, batches] = solver.model.further_tests[1];
  EXPECT_EQ(last.path, "general");
  EXPECT_THAT(last.stages, ElementsAre("c"));
  EXPECT_EQ(batches, 3);
}

TEST_F(CaffeSolver, TheWorkingDirectoryComesFirst) {
  folder_.write("CMakeLists.txt", "");
  EXPECT_EQ(read("net: 'CMakeLists.txt'").model.test.path, "CMakeLists.txt");
}

TEST_F(CaffeSolver, HoldsNetsWhoseErrorsHaveItsLines) {
  const std::string data(kData);
  const auto model = load_model(
      read("net_param {" + data + dense("a", "data", 2) + "}\ntest_net_param {" + data + dense("a", "dta", 2) + "}")
          .model,
      1);
  model->bind(Phase::train, images());
  EXPECT_EQ(model->parameters().weight_count(), 2 * 193);
  EXPECT_THAT(refusal([&] { model->bind(Phase::test, images()); }),
              HasSubstr("solver.prototxt:6: a: no earlier layer"));
}

TEST_F(CaffeSolver, RefusesBadFieldsWithTheirLines) {
  EXPECT_THAT(refusal_of("", "cosine"), HasSubstr("solver.prototxt:1: lr_policy must be one of fixed, step,"));
  EXPECT_THAT(refusal_of("", "step"), HasSubstr("solver.prototxt: stepsize is missing"));
  EXPECT_THAT(refusal_of("type: 'adam'"), HasSubstr(":2: type must be one of SGD, Nesterov,"));
  EXPECT_THAT(refusal_of("type: 'SGD'\nsolver_type: ADAM"), HasSubstr(":3: give either type or solver_type"));
  EXPECT_THAT(refusal_of("type: 'RMSProp'\nmomentum: 0.9"), HasSubstr(":3: AdaGrad and RMSProp take no momentum"));
  EXPECT_THAT(refusal_of("rms_decay: 1"), HasSubstr(":2: rms_decay must be at least 0 and below 1"));
  EXPECT_THAT(refusal_of("regularization_type: 'L3'"), HasSubstr(":2: regularization_type must be one of L2, L1"));
  EXPECT_THAT(refusal_of("iter_size: 0"), HasSubstr(":2: iter_size must be at least 1, not 0"));
  EXPECT_THAT(refusal_of("weight_decay: 1e99"), HasSubstr(":2: weight_decay must be a finite"));
  EXPECT_THAT(refusal_of("warmup_iter: 5"), ::testing::ContainsRegex(":2: .*\"warmup_iter\""));
  EXPECT_THAT(refusal_of("net: 'a'\ntrain_net: 'b'"), HasSubstr(":3: give only one of net,"));
  EXPECT_THAT(refusal_of("test_iter: [1, 2]\ntest_state {}"), HasSubstr(":3: give test_state once for each of the 2"));
  EXPECT_THAT(refusal_of("test_net: ['a', 'b'] test_iter: 1"), HasSubstr(":2: give test_iter once for each of the 2"));
  EXPECT_THAT(refusal_of("test_state { phase: TRAIN }"), HasSubstr(":2: a state cannot name the other phase"));
}

}  // namespace
}  // namespace windlass::testing
