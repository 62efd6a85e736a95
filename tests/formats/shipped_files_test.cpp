// Our own nets and solvers, and Caffe's stock ones.

#include <filesystem>

#include "formats/net_files.hpp"
#include "formats/solver.hpp"

namespace windlass::testing {
namespace {

std::int64_t trained_count(const ModelSpec& spec, const Shape& image) {
  return bind_phases(load_model(spec, 1), images(image, ElementType::u8))->parameters().weight_count();
}

TEST(ShippedNets, TheBenchmarksHaveTheParametersOfTheirPyTorchTwins) {
  ModelSpec spec = read_solver("bench/nets/solver.prototxt").model;
  const auto count = [&](const std::string& name, const Shape& image) {
    spec.use_net("bench/nets/" + name + ".prototxt");
    return trained_count(spec, image);
  };
  EXPECT_EQ(count("mlp", {1, 28, 28}), 5'824'522);
  EXPECT_EQ(count("lenet", {1, 28, 28}), 431'080);
  EXPECT_EQ(count("cifar10_quick", {3, 32, 32}), 145'578);
  EXPECT_EQ(count("resnet20", {3, 32, 32}), 272'474);
}

TEST(ShippedNets, TheDemoLoads) {
  EXPECT_EQ(trained_count(read_solver("data/lenet_solver.prototxt").model, {1, 28, 28}), 416 + 12'832 + 65'664 + 1'290);
}

class StockFiles : public NetFiles {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(path(""))) GTEST_SKIP() << "Caffe's stock files are not in " << path("");
  }

  static std::string path(const std::string& name) { return "../shared/data/caffe/" + name; }
};

TEST_F(StockFiles, TheLeNetSolversFindTheirNetFromAnotherFolder) {
  for (const std::string name : {"lenet_solver", "lenet_solver_adam", "lenet_multistep_solver"}) {
    EXPECT_EQ(trained_count(read_solver(path("examples/mnist/" + name + ".prototxt")).model, {1, 28, 28}), 431'080);
  }
}

TEST_F(StockFiles, TheDeployedLeNetDescribesItself) {
  const auto model = load_net(path("examples/mnist/lenet.prototxt"));
  model->bind(Phase::test, model->sources(Phase::test).at(0).declared);
  const auto layers = model->describe(Phase::test, 64);
  EXPECT_EQ(layers.at(1).outputs.at(0).shape, (Shape{64, 20, 24, 24}));
  EXPECT_EQ(layers.at(1).parameters, 520);
  EXPECT_EQ(layers.at(1).flops, 2.0 * 64 * 20 * 24 * 24 * 25);
  EXPECT_EQ(layers.back().outputs.at(0).shape, (Shape{64, 10}));
}

TEST_F(StockFiles, TheHdf5AndCifarExamplesLoad) {
  const auto logistic = bind_phases(load_net(path("examples/hdf5_classification/train_val.prototxt")), images({4}));
  EXPECT_EQ(logistic->parameters().weight_count(), 10);
  const auto cifar = load_model(read_solver(path("examples/cifar10/cifar10_quick_solver.prototxt")).model, 1);
  EXPECT_EQ(cifar->sources(Phase::test).at(0).batch, 100);
  cifar->bind(Phase::train, images({3, 32, 32}));
  EXPECT_EQ(cifar->absent_means().at(0).path, "examples/cifar10/mean.binaryproto");  // which Caffe does not ship
}

TEST_F(StockFiles, CaffeNetHasItsKnownSize) {
  const Solver caffenet = read_solver(path("models/bvlc_reference_caffenet/solver.prototxt"));
  EXPECT_EQ(trained_count(caffenet.model, {3, 256, 256}), 60'965'224);
  const auto deployed = load_net(path("models/bvlc_reference_caffenet/deploy.prototxt"));
  deployed->bind(Phase::test, deployed->sources(Phase::test).at(0).declared);
  EXPECT_EQ(deployed->describe(Phase::test, 10).back().outputs.at(0).shape, (Shape{10, 1000}));
}

}  // namespace
}  // namespace windlass::testing
