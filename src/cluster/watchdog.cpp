#include "cluster/watchdog.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace windlass {
namespace {

/// Since Linux 6.12, a thread with a shorter time slice runs as soon as it wakes, and not some milliseconds later when
/// the thread that computes on its core has had its turn. It gets no more time in all. Older kernels ignore this.
void ask_for_short_slices() {
  struct {
    std::uint32_t size = 48;
    std::uint32_t policy = SCHED_OTHER;
    std::uint64_t flags = 0;
    std::int32_t nice = getpriority(PRIO_PROCESS, 0);
    std::uint32_t priority = 0;
    std::uint64_t slice_nanoseconds = 100'000;
    std::array<std::uint64_t, 2> for_deadline_tasks{};
  } attributes;  // sched_attr, which older C libraries do not declare
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

Ticker::Ticker(std::function<Seconds()> tick)
    : thread_([tick = std::move(tick)](const std::stop_token& stop) {
        ask_for_short_slices();
        std::mutex mutex;
        std::condition_variable_any stopped;
        std::unique_lock lock(mutex);
        while (!stop.stop_requested()) {
          const Seconds pause = tick();
          if (pause > Seconds{}) stopped.wait_for(lock, stop, pause, [] { return false; });
        }
      }) {}

Watchdog::Watchdog(Seconds limit, Alarm alarm)
    : limit_(limit), alarm_(std::move(alarm)), ticker_([this] { return look(); }) {}

Seconds Watchdog::look() {
  // Counting ticks rather than reading the clock spares a job that was suspended as a whole.
  constexpr Seconds kTick{0.1};
  const auto edges = edges_.load();
  stuck_for_ = edges % 2 == 1 && edges == edges_seen_ ? stuck_for_ + kTick : Seconds{};
  edges_seen_ = edges;
  if (stuck_for_ > limit_.load()) alarm_(what_, peer_, std::exchange(stuck_for_, {}));
  return kTick;
}

}  // namespace windlass
