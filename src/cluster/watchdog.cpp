#include "cluster/watchdog.hpp"

#include <condition_variable>
#include <mutex>
#include <utility>

namespace windlass {

Ticker::Ticker(std::function<Seconds()> tick)
    : thread_([tick = std::move(tick)](const std::stop_token& stop) {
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
