#include "storage/lease.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <optional>

#include "storage/storage.hpp"
#include "support/scratch_folder.hpp"
#include "windlass/error.hpp"

namespace windlass::testing {
namespace {

using namespace std::chrono_literals;
using storage::Lease;
using storage::LeaseTimes;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// A test that waited for these would time out.
constexpr LeaseTimes kNeverExpires{.renewal = 20ms, .in_same_job = 1h, .expiry = 1h};

class Leases : public ::testing::Test {
 protected:
  void TearDown() override {
    unsetenv("SLURM_JOB_ID");
    unsetenv("SLURM_RESTART_COUNT");
  }

  /// As a process of another host renews it.
  void renew_elsewhere(const std::string& job = "", std::chrono::milliseconds age = {}) const {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    const char* cluster = std::getenv("SLURM_CLUSTER_NAME");
    storage::write_file(
        (folder_ / ".lease-4").string(),
        fmt::format(R"("node7" "other" 41 "1" "{}" "{}" "" {})", cluster ? cluster : "", job, (now - age) / 1ms),
        storage::IfExists::replace);
  }

  ScratchFolder folder_;
  std::string location_ = folder_.path();
};

TEST_F(Leases, ALiveHolderOnThisHostIsNamedAndAReleasedFolderIsClean) {
  {
    const Lease first(location_, kNeverExpires);
    EXPECT_THAT([&] { Lease(location_, kNeverExpires); },
                ThrowsMessage<InputError>(HasSubstr(fmt::format("is in use by process {}", getpid()))));
    first.confirm();
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
}

TEST_F(Leases, ADeadHolderOnThisHostCostsNoWait) {
  const pid_t child = fork();
  if (child == 0) {
    const Lease abandoned(location_);
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  ASSERT_THAT(storage::list(location_), ::testing::ElementsAre(".lease-1"));
  const Lease lease(location_, {.renewal = 1h, .expiry = 1h});
  EXPECT_THAT(storage::list(location_), ::testing::ElementsAre(".lease-2"));
}

TEST_F(Leases, AnotherHostsHolderIsRefusedWhileItRenewsAndReplacedOnceItStops) {
  renew_elsewhere("88");
  {
    const std::jthread holder([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(5ms)) renew_elsewhere("88");
    });
    EXPECT_THAT([&] { Lease(location_, kNeverExpires); },
                ThrowsMessage<InputError>(HasSubstr("in use by process 41 on node7, of Slurm job 88")));
  }
  const auto start = std::chrono::steady_clock::now();
  const Lease lease(location_, {.renewal = 20ms, .expiry = 100ms});
  EXPECT_GE(std::chrono::steady_clock::now() - start, 100ms);
}

TEST_F(Leases, TheSameSlurmJobOrALongSilenceNeedsNoExpiry) {
  renew_elsewhere("", 11min);
  EXPECT_NO_THROW(Lease(location_, kNeverExpires));
  setenv("SLURM_JOB_ID", "88", 1);
  renew_elsewhere("88");
  EXPECT_NO_THROW(Lease(location_, {.renewal = 20ms, .in_same_job = 50ms, .expiry = 1h}));
  setenv("SLURM_RESTART_COUNT", "1", 1);
  renew_elsewhere("88");
  EXPECT_NO_THROW(Lease(location_, kNeverExpires));
}

TEST_F(Leases, AHolderThatWasReplacedFindsOutAndLeavesTheNewLease) {
  {
    const Lease frozen(location_, kNeverExpires);
    renew_elsewhere();
    EXPECT_THAT([&] { frozen.confirm(); }, ThrowsMessage<std::runtime_error>(HasSubstr("has taken this folder over")));
  }
  EXPECT_TRUE(storage::exists((folder_ / ".lease-4").string()));
}

TEST_F(Leases, OneOfManyThatStartTogetherWins) {
  constexpr int kJobs = 6;
  renew_elsewhere("", 11min);
  std::barrier together(kJobs);
  std::atomic<int> holders = 0;
  std::vector<std::jthread> jobs;
  jobs.reserve(kJobs);
  for (int job = 0; job < kJobs; ++job) {
    jobs.emplace_back([&] {
      std::optional<Lease> lease;
      together.arrive_and_wait();
      try {
        lease.emplace(location_, kNeverExpires);
        ++holders;
      } catch (const InputError& error) {
        EXPECT_THAT(error.what(), HasSubstr("is in use"));
      }
      together.arrive_and_wait();
    });
  }
  jobs.clear();
  EXPECT_EQ(holders, 1);
}

}  // namespace
}  // namespace windlass::testing
