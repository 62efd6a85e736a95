// The record of a job's network, and the warnings about a fabric that goes unused.

#include "support/hosts.hpp"
#include "train/program.hpp"

namespace windlass::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// The simulated NCCL needs one /dev/shm for all hosts.
constexpr auto kEnter = R"(mkdir -p shm && mount --bind shm /dev/shm && mount --bind class /sys/class && exec "$@")";

class Fabric : public Program {
 protected:
  void SetUp() override {
    if (const auto why = Hosts::unavailable()) GTEST_SKIP() << *why;
  }

  /// Runs on hosts whose /sys/class shows what `add_port` has added.
  std::string train(const Hosts& hosts, const std::vector<int>& ranks, const std::string& out) const {
    Command job = command("train --net linear.prototxt --iters 1 --threads 1 --out " + out);
    job.argv.insert(job.argv.begin(), {"unshare", "--mount", "sh", "-c", kEnter, "sh"});
    const Outcome outcome = run(hosts.on_ranks(ranks, job));
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }

  void add_port(const std::string& device, const std::string& state) const {
    const auto port = "class/infiniband/" + device + "/ports/1/";
    folder_.write(port + "state", state + "\n");
    folder_.write(port + "rate", "100 Gb/sec (4X EDR)\n");
    folder_.write(port + "link_layer", "InfiniBand\n");
  }
};

TEST_F(Fabric, EveryHostsLinkIsMeasured) {
  add_port("mlx5_0", "1: DOWN");
  add_port("rxe0", "4: ACTIVE");
  const Hosts hosts({.count = 3, .rate = "100mbit"});
  EXPECT_THAT(train(hosts, {2, 1, 1}, "run"),
              AllOf(HasSubstr("Gbit/s between hosts, over sockets"), Not(HasSubstr("warning: MPI"))));
  const Json fabric = Json::parse(contents("run/fabric.json"));
  ASSERT_EQ(fabric["links"].size(), 2);
  EXPECT_EQ(fabric["links"][1]["to"], "host2");
  // A busy machine can only lower it, and the link's burst raise it a little.
  for (const Json& link : fabric["links"]) EXPECT_LT(link["bytes_per_second"], 3 * 12.5e6);
  EXPECT_EQ(fabric["settings"]["OMPI_MCA_btl"], "self,sm,tcp");
  EXPECT_FALSE(fabric["ranks"][3]["cores"].empty());
}

TEST_F(Fabric, SocketsBesideAFastOneAreNamedWithTheFix) {
  add_port("mlx5_0", "4: ACTIVE");
  use("simulated_gpu");
  environment_["NCCL_NET"] = "Socket";
  EXPECT_THAT(
      train(Hosts(), {1, 1}, "run"),
      AllOf(HasSubstr(
                "warning: MPI uses sockets between host0 and host1, which have mlx5_0 (InfiniBand, 100 Gbit/s): load"),
            HasSubstr(
                "warning: NCCL will use sockets on host0, which has mlx5_0 (InfiniBand, 100 Gbit/s): unset NCCL_NET")));
}

}  // namespace
}  // namespace windlass::testing
