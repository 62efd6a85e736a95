#include "support/hosts.hpp"

#include "program.hpp"

namespace windlass::testing {
namespace {

class TwoHosts : public Program {
 protected:
  void SetUp() override {
    if (const auto why = Hosts::unavailable()) GTEST_SKIP() << *why;
  }

  void expect_same_as_one_rank(const std::vector<int>& ranks, const std::string& options) {
    const std::string ten_steps = "train --net conv.prototxt --iters 10 --lr 0.05 --global-batch 23 ";
    succeed(1, "train --net conv.prototxt --iters 0 --out start");
    succeed(1, ten_steps + "--out alone");
    const Hosts hosts;
    for (const char* out : {" --out divided", " --out again"}) {
      const Outcome outcome = run(hosts.on_ranks(ranks, command(ten_steps + options + out)));
      ASSERT_EQ(outcome.status, 0) << outcome;
    }
    EXPECT_EQ(Json::parse(contents("divided/cluster.json"))["hosts"], 2);
    EXPECT_LT(disagreement("conv.prototxt", "divided", "alone", "start"), kTolerance);
    EXPECT_EQ(contents("divided/model.caffemodel"), contents("again/model.caffemodel"));
    EXPECT_EQ(summary("divided")["validation_samples"], 101);
  }
};

TEST_F(TwoHosts, AllreduceMatchesOneRank) { expect_same_as_one_rank({2, 1}, "--micro-batch 5"); }

TEST_F(TwoHosts, ServersMatchOneRank) { expect_same_as_one_rank({3, 2}, "--servers 2"); }

}  // namespace
}  // namespace windlass::testing
