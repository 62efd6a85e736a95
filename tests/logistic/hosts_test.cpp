#include "support/hosts.hpp"

#include <fmt/format.h>

#include "logistic/logistic_program.hpp"

namespace windlass::testing {
namespace {

TEST_F(Logistic, TwoHostsGiveTheModelOfOneRank) {
  if (const auto why = Hosts::unavailable()) GTEST_SKIP() << *why;
  const Hosts hosts;
  const Weights alone = train(1, "alone", "--iters 60");
  for (const std::string servers : {"0", "1"}) {
    const Outcome outcome = run(hosts.on_ranks(
        {2, 2},
        command(fmt::format("train --net logistic --data train.txt --iters 60 --servers {0} --out {0}", servers))));
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_LT(gap(model_of(servers), alone), 1e-5);
  }
}

}  // namespace
}  // namespace windlass::testing
