#include "cluster/runtime.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cluster/launcher.hpp"
#include "cluster/placement.hpp"

namespace windlass {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The watchdog knows less than a rank that can call the roll, so it lets that report come first.
constexpr Seconds kWatchdogDelay = 3s;

// A roll call, settling who reports, and the launcher's clearing up.
constexpr Seconds kTimeToEndAJob = 3500ms;

/// Shows other threads some text for as long as it lives.
class Showing {
 public:
  Showing(std::mutex& mutex, std::string_view& shown, std::string_view text)
      : mutex_(mutex), shown_(shown), other_(text) {
    swap();
  }
  ~Showing() { swap(); }
  Showing(const Showing&) = delete;
  Showing& operator=(const Showing&) = delete;

 private:
  void swap() {
    const std::scoped_lock lock(mutex_);
    std::swap(shown_, other_);
  }

  std::mutex& mutex_;
  std::string_view& shown_;
  std::string_view other_;
};

class Nested {
 public:
  explicit Nested(std::atomic<int>& depth) : depth_(depth) { ++depth_; }
  ~Nested() { --depth_; }
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;

 private:
  std::atomic<int>& depth_;
};

/// Adds up the time that a rank has waited. A long gap between two looks is a job that was suspended or a machine that
/// stalled, and no fault of the rank that is awaited, so it counts for little.
class Patience {
 public:
  explicit Patience(Seconds limit) : limit_(limit) {}

  bool is_spent() const { return waited_ >= limit_; }
  void renew() { waited_ = {}; }
  void look(Clock::time_point now) {
    waited_ += std::min({Seconds(now - std::exchange(last_look_, now)), Seconds(1s), limit_ / 4});
  }

 private:
  Seconds limit_;
  Seconds waited_{};
  Clock::time_point last_look_ = Clock::now();
};

std::string gave_up(const JobLayout& layout, Seconds waited, std::string_view what, int peer) {
  return fmt::format("gave up after {:.3g} s (--timeout) of waiting{} for {}", waited.count(),
                     peer == kNoRank ? "" : " on " + to_string(layout.ranks.at(peer)), what);
}

}  // namespace

Runtime::Runtime(Seconds timeout, MPI_Comm callers) : layout_{{local_placement()}}, activity_{.timeout = timeout} {
  if (callers != MPI_COMM_NULL || started_by_launcher()) {
    watchdog_.emplace(
        timeout, [this](const char* what, int peer, Seconds waited) { die(gave_up(layout_, waited, what, peer)); });
    mpi_.emplace(*watchdog_, callers);
    layout_ = gather_layout(*mpi_, self());
    rank_ = mpi_->rank();
  }
  doorbells_.resize(layout_.ranks.size());
  doorbells_[rank_] = &private_doorbell_;
  if (alone()) return;
  one_host_ = layout_.host_count() == 1;
  spin_ = layout_.crowded(rank_) ? 0us : 200us;
  verdicts_.emplace(Communicator::split(*mpi_, 0));
  messenger_.emplace(*mpi_, activity_, [this](const std::string& message) { die(message); });
  if (mpi_->allows_another_thread()) lookout_.emplace([this] { return look_out(); });
}

Runtime::~Runtime() {
  lookout_.reset();
  if (messenger_ && is_guest()) failure_of([&] { messenger_->fall_silent(); });
  messenger_.reset();
  while (!kept_.empty()) kept_.pop_back();
}

void Runtime::scoped(const std::function<void()>& work) {
  const auto earlier = kept_.size();
  work();
  if (!alone()) meet("all ranks to be done with their windows");
  while (kept_.size() > earlier) kept_.pop_back();
}

void Runtime::show_progress() {
  ++activity_.advances;
  if (messenger_) messenger_->stand_in();
}

void Runtime::set_timeout(Seconds timeout) {
  activity_.timeout = timeout;
  if (watchdog_) watchdog_->set_limit(timeout + kWatchdogDelay);
}

void Runtime::install_doorbells(std::span<const int> host_ranks, std::span<Doorbell> doorbells) {
  for (std::size_t i = 0; i < host_ranks.size(); ++i) doorbells_[host_ranks[i]] = &doorbells[i];
}

void Runtime::wake(int rank) {
  if (doorbells_[rank] != nullptr) doorbells_[rank]->ring();
}

// Within a host a doorbell cuts any nap short. Nothing does for news from the network, so naps there are kept to a
// small part of the time already waited.
Seconds Runtime::nap_after(Seconds quiet) const {
  return one_host_ ? std::clamp<Seconds>(quiet / 4, 200us, 10ms) : std::clamp<Seconds>(quiet / 32, 20us, 2ms);
}

bool Runtime::wait_for(const std::function<bool()>& done, Seconds limit, Pulses pulses) {
  const Nested waiting(activity_.waiting);
  Doorbell& doorbell = *doorbells_[rank_];
  TrafficSensor traffic;
  auto pulses_seen = messenger_->pulses();
  auto last_traffic = Clock::now();
  for (Patience patience(limit); !patience.is_spent();) {
    const auto rings = doorbell.rings();
    traffic.before_poll();
    const bool sending = messenger_->pump();
    if (done()) return true;

    const auto now = Clock::now();
    patience.look(now);
    if (pulses == Pulses::restart_the_deadline && pulses_seen != messenger_->pulses()) {
      pulses_seen = messenger_->pulses();
      patience.renew();
    }
    if (traffic.poll_moved_data()) {
      last_traffic = now;
    } else if (now - last_traffic >= spin_) {
      doorbell.sleep(rings, nap_after(sending ? Seconds{} : now - last_traffic));
    }
  }
  return done();
}

void Runtime::wait(const std::function<bool()>& done, std::string_view what, int peer) {
  if (done()) return;
  const Nested waiting(activity_.waiting);  // during the roll call too
  const Seconds timeout = activity_.timeout;
  const Showing shown(awaited_mutex_, awaited_, what);
  if (wait_for(done, timeout, Pulses::restart_the_deadline)) return;
  abort_job(1, [&] {
    return fmt::format("{}: {}", gave_up(layout_, timeout, what, peer), findings_of(messenger_->call_the_roll()));
  });
}

std::string Runtime::awaited_now() {
  const std::scoped_lock lock(awaited_mutex_);
  return std::string(awaited_.empty() ? "a sign of life" : awaited_);
}

// Finds a dead or frozen rank whatever the others are doing, also while patient work holds their deadlines off.
Seconds Runtime::look_out() {
  constexpr Seconds kPause = 40ms;
  const Seconds silence = messenger_->neighbours_silence();
  if (aborting_ || messenger_->heard_a_claim()) return kPause;

  // When a rank is killed, mpirun sends the others TERM after 0.25 s and KILL after 0.5 s. That leaves no time to ask
  // around, so this names the rank but leaves ending the job to the launcher.
  constexpr int kLooksAfterStop = 6;
  if (activity_.wants_stop() && ++looks_since_stop_ <= kLooksAfterStop && silence > 300ms) {
    looks_since_stop_ = kLooksAfterStop;
    report(fmt::format("{}: was told to stop while waiting for {}: {} does not answer", to_string(self()),
                       awaited_now(), to_string(layout_.ranks[messenger_->neighbour()])));
  }

  const Seconds timeout = activity_.timeout;
  if (silence < timeout - std::min(kTimeToEndAJob, timeout / 2)) return kPause;
  const auto fault = failure_of([&] {
    const auto answers = messenger_->call_the_roll();
    if (answers[messenger_->neighbour()] != Messenger::Answer::none) return;
    abort_job(1, [&] {
      return fmt::format("{}: {}", gave_up(layout_, timeout, awaited_now(), kNoRank), findings_of(answers));
    });
  });
  if (fault) die(fault->message);
  return kPause;
}

void Runtime::wait(MPI_Request& request, std::string_view what, int peer) {
  wait([&] { return mpi_->completed(request); }, what, peer);
}

void Runtime::poll(const std::function<bool()>& done, std::string_view what) {
  const auto look = [&] {
    if (done()) return true;
    std::this_thread::sleep_for(20us);
    wake(rank_);  // forestalls a longer nap
    return false;
  };
  if (!alone()) {
    wait(look, what);
    return;
  }
  for (Patience patience(timeout()); !look(); patience.look(Clock::now())) {
    if (patience.is_spent()) die(gave_up(layout_, activity_.timeout, what, kNoRank));
  }
}

void Runtime::meet(std::string_view what) {
  MPI_Request request{};
  mpi_->call("MPI_Ibarrier", [&] { return MPI_Ibarrier(mpi_->world(), &request); });
  wait(request, what);
}

void Runtime::patiently(const std::function<void()>& work) {
  const Nested patient(activity_.patient);
  work();
}

}  // namespace windlass
