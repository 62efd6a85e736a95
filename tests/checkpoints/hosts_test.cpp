#include "support/hosts.hpp"

#include <fmt/format.h>

#include "../train/program.hpp"

namespace windlass::testing {
namespace {

using ::testing::HasSubstr;

class ResumingOnHosts : public Program {
 protected:
  void SetUp() override {
    if (const auto why = Hosts::unavailable()) GTEST_SKIP() << *why;
    std::filesystem::create_directory(folder_ / "disk");
  }

  /// A rank that has a file system of its own at `disk`.
  Command with_own_disk(const std::string& mount_options, std::string_view arguments) const {
    Command job = command(arguments);
    job.argv.insert(job.argv.begin(), {"unshare", "--mount", "sh", "-c",
                                       R"(mount -t tmpfs -o "$0" none disk && exec "$@")", mount_options});
    return job;
  }

  void write_dense_net() const {
    folder_.write("dense.prototxt", data_layers() + R"(
layer { name: "a" type: "InnerProduct" bottom: "data" top: "a"
        inner_product_param { num_output: 400 weight_filler { type: "xavier" } } }
layer { name: "tanh" type: "TanH" bottom: "a" top: "a" }
layer { name: "b" type: "InnerProduct" bottom: "a" top: "b"
        inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "b" bottom: "label" top: "loss" })");
  }
};

TEST_F(ResumingOnHosts, FactorsAndARoundedWireContinueBitForBit) {
  write_dense_net();
  const Hosts hosts;
  for (const char* options :
       {"--iters 12 --out whole", "--iters 5 --checkpoint-every 2 --out halves", "--iters 12 --out halves"}) {
    const Outcome outcome = run(hosts.on_ranks(
        {2, 1},
        command(fmt::format("train --net dense.prototxt --global-batch 9 --wire bf16 --optimizer adam {}", options))));
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, HasSubstr("factors in place of the gradients"));
  }
  EXPECT_TRUE(contents("halves/model.caffemodel") == contents("whole/model.caffemodel"));
}

TEST_F(ResumingOnHosts, AFolderThatIsReadOnlyFullOrNotSharedIsFoundBeforeTheFirstStep) {
  write_dense_net();
  const std::string train = "train --net dense.prototxt --out disk/run";
  expect_failure(run(with_own_disk("ro", train)), 2, "Read-only file system");
  expect_failure(run(with_own_disk("size=64k", train)), 1, "MiB free, and a checkpoint takes at least 0.2 MiB");
  const Hosts hosts;
  expect_failure(run(hosts.on_ranks({1, 1}, with_own_disk("size=9m", train))), 2,
                 "on host1) cannot see the folder disk/run");
}

}  // namespace
}  // namespace windlass::testing
