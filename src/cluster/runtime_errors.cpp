// How a job ends after an error: which rank reports it, and what that says.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "cluster/runtime.hpp"

namespace windlass {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// How long a failed rank waits for the others to fail too, or to end their stage, before it aborts the job.
constexpr Seconds kGrace = 2s;

}  // namespace

void Runtime::settle(const std::function<void()>& stage) {
  const auto failure = failure_of(stage);

  // The minimum of each: the lowest failed rank with its status, and whether all failed.
  constexpr std::int64_t kStatuses = 256;
  constexpr auto kNone = std::numeric_limits<std::int64_t>::max();
  std::array<std::int64_t, 2> verdict{failure ? rank_ * kStatuses + failure->status : kNone, failure ? 1 : 0};
  if (!alone()) {
    MPI_Request request{};
    mpi_->call("MPI_Iallreduce", [&] {
      return MPI_Iallreduce(MPI_IN_PLACE, verdict.data(), 2, MPI_INT64_T, MPI_MIN, verdicts_->get(), &request);
    });
    const Seconds grace = std::min(kGrace, activity_.timeout.load() / 4);  // the cause must beat others' deadlines
    if (!failure) {
      wait(request, "all ranks to end a stage");
    } else if (!wait_for([&] { return mpi_->completed(request); }, grace, Pulses::ignore)) {
      abort_job(failure->status, [&] { return failure->message; });
    }
  }

  const auto [first, all_failed] = verdict;
  if (first == kNone) return;
  if (first / kStatuses == rank_) report((all_failed ? "" : to_string(self()) + ": ") + failure->message);
  throw JobStopped{static_cast<int>(first % kStatuses)};
}

std::string Runtime::findings_of(const std::vector<Messenger::Answer>& answers) const {
  constexpr std::size_t kMostNamed = 8;
  std::vector<std::string> findings;
  for (const auto sought : {Messenger::Answer::none, Messenger::Answer::working}) {
    for (const auto& rank : layout_.ranks) {
      if (answers[rank.rank] != sought) continue;
      findings.push_back(to_string(rank) + (sought == Messenger::Answer::none ? " does not answer" : " is still busy"));
    }
  }
  if (findings.empty()) return "every rank is waiting";
  if (const auto count = findings.size(); count > kMostNamed) {
    findings.resize(kMostNamed);
    findings.push_back(fmt::format("and {} more", count - kMostNamed));
  }
  return fmt::to_string(fmt::join(findings, "; "));
}

void Runtime::on_error(std::function<void(const std::string&)> observer) {
  const std::scoped_lock lock(observer_mutex_);
  error_observer_ = std::move(observer);
}

void Runtime::report(const std::string& message) const {
  print_error(message);
  const std::scoped_lock lock(observer_mutex_);
  if (error_observer_) error_observer_(message);
}

void Runtime::abort_job(int status, const std::function<std::string()>& message) {
  if (aborting_.exchange(true) || !messenger_->claim_the_report()) {
    // Whoever reports may call the roll, and then ends us.
    for (const auto start = Clock::now(); Clock::now() - start < 15s; messenger_->stand_in()) {
      std::this_thread::sleep_for(5ms);
    }
  }
  report(fmt::format("{}: {}", to_string(self()), message()));
  mpi_->try_call("MPI_Abort", [&] { return MPI_Abort(mpi_->world(), status); });
  std::_Exit(status);
}

void Runtime::die(const std::string& message) const {
  report(fmt::format("{}: {}", alone() ? self().host : to_string(self()), message));
  std::_Exit(1);
}

}  // namespace windlass
