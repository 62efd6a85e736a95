#include "support/hosts.hpp"

#include <fmt/format.h>

#include "program.hpp"

namespace windlass::testing {
namespace {

class TwoHosts : public Program {
 protected:
  void SetUp() override {
    if (const auto why = Hosts::unavailable()) GTEST_SKIP() << *why;
  }

  void expect_same_as_one_rank(const std::vector<int>& ranks, const std::string& options,
                               const std::string& net = "conv.prototxt", double tolerance = kTolerance) {
    const std::string ten_steps = "train --net " + net + " --iters 10 --lr 0.05 --weight-decay 0.01 --global-batch 23 ";
    succeed(1, "train --net " + net + " --iters 0 --out start");
    succeed(1, ten_steps + "--out alone");
    const Hosts hosts;
    for (const char* out : {" --out divided", " --out again"}) {
      const Outcome outcome = run(hosts.on_ranks(ranks, command(ten_steps + options + out)));
      ASSERT_EQ(outcome.status, 0) << outcome;
      printed_ = outcome.out;
    }
    EXPECT_EQ(Json::parse(contents("divided/cluster.json"))["hosts"], 2);
    EXPECT_LT(disagreement(net, "divided", "alone", "start"), tolerance);
    EXPECT_EQ(contents("divided/model.caffemodel"), contents("again/model.caffemodel"));
    EXPECT_EQ(summary("divided")["validation_samples"], 101);
  }

  std::string printed_;
};

TEST_F(TwoHosts, AllreduceMatchesOneRank) { expect_same_as_one_rank({2, 1}, "--micro-batch 5"); }

TEST_F(TwoHosts, ServersMatchOneRank) { expect_same_as_one_rank({3, 2}, "--servers 2"); }

TEST_F(TwoHosts, Bf16OnTheWireStaysClose) { expect_same_as_one_rank({1, 2}, "--wire bf16", "conv.prototxt", 0.02); }

TEST_F(TwoHosts, FactorsOfDenseLayersMatchOneRank) {
  std::string net = data_layers("scale: 0.004");
  for (const auto& [bottom, top, outputs] : {std::tuple{"data", "a", 131}, {"a", "b", 97}, {"b", "scores", kClasses}}) {
    net += fmt::format(R"(layer {{ name: "{1}" type: "InnerProduct" bottom: "{0}" top: "{1}" param {{ lr_mult: 0.5 }}
                          inner_product_param {{ num_output: {2} weight_filler {{ type: "xavier" }} }} }}
                          layer {{ name: "{1}_tanh" type: "TanH" bottom: "{1}" top: "{1}" }})",
                       bottom, top, outputs);
  }
  folder_.write(
      "dense.prototxt",
      net + R"( layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" })");
  expect_same_as_one_rank({2, 1}, "--micro-batch 5", "dense.prototxt");
  EXPECT_THAT(printed_, ::testing::HasSubstr("factors in place of the gradients of 2 dense layers"));
}

TEST_F(TwoHosts, ALayerWhoseRowsAreParametersSendsNoFactors) {
  folder_.write("queries.prototxt", data_layers("scale: 0.004") + fmt::format(R"(
layer {{ name: "scores" type: "InnerProduct" bottom: "data" top: "scores" inner_product_param {{ num_output: {} }} }}
layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }}
layer {{ name: "queries" type: "Parameter" top: "queries" parameter_param {{ shape {{ dim: {} dim: 128 }} }} }}
layer {{ name: "keys" type: "InnerProduct" bottom: "queries" top: "keys"
         inner_product_param {{ num_output: 128 weight_filler {{ type: "xavier" }} }} }}
layer {{ name: "penalty" type: "Sigmoid" bottom: "keys" top: "penalty" loss_weight: 0.01 }})",
                                                                              kClasses, 23));
  expect_same_as_one_rank({1, 1}, "", "queries.prototxt");
  EXPECT_THAT(printed_, ::testing::Not(::testing::HasSubstr("factors in place")));
}

}  // namespace
}  // namespace windlass::testing
