#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>

namespace windlass {

using Seconds = std::chrono::duration<double>;

inline constexpr int kNoRank = -1;

/// Runs `tick` on a thread of its own, again and again, pausing for as long as it returns.
class Ticker {
 public:
  explicit Ticker(std::function<Seconds()> tick);

 private:
  std::jthread thread_;
};

/// Puts a deadline on calls that block and cannot be interrupted. Its thread never calls MPI.
class Watchdog {
 public:
  /// Runs on the watchdog's thread and should end the process.
  using Alarm = std::function<void(const char* what, int peer, Seconds waited)>;

  Watchdog(Seconds limit, Alarm alarm);

  void set_limit(Seconds limit) { limit_ = limit; }

  /// Marks one call, which is too brief a thing to read a clock for. Only one may be in progress.
  class Watch {
   public:
    Watch(Watchdog& watchdog, const char* what, int peer) : watchdog_(watchdog) {
      watchdog_.what_.store(what, std::memory_order_relaxed);
      watchdog_.peer_.store(peer, std::memory_order_relaxed);
      ++watchdog_.edges_;
    }
    ~Watch() { ++watchdog_.edges_; }
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

   private:
    Watchdog& watchdog_;
  };

 private:
  Seconds look();

  std::atomic<Seconds> limit_;
  Alarm alarm_;
  std::atomic<const char*> what_ = nullptr;
  std::atomic<int> peer_ = kNoRank;
  std::atomic<std::uint64_t> edges_ = 0;  // starts and ends of calls: odd during one
  std::uint64_t edges_seen_ = 0;
  Seconds stuck_for_{};
  Ticker ticker_;
};

}  // namespace windlass
