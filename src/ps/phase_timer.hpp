#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>

namespace windlass {

/// Adds up where a rank's time in the exchange goes.
class PhaseTimer {
 public:
  /// `update` changes the job's weights, on whichever rank owns them; `local_update` a worker's private copy.
  enum class Phase : std::uint8_t { update, local_update, push, pull, waiting };

  using Clock = std::chrono::steady_clock;

  /// Hears of each timed span once it has ended, on the thread that did the work. The name is a literal.
  using Observer = std::function<void(const char* phase, Clock::time_point start, Clock::time_point end)>;

  void observe(Observer observer) { observer_ = std::move(observer); }

  /// Time that `work` itself gives to a phase counts only there.
  template <typename Work>
  void time(Phase phase, const Work& work) {
    const auto start = Clock::now();
    const auto counted_before = counted_;
    work();
    const auto end = Clock::now();
    const auto own = (end - start) - (counted_ - counted_before);
    totals_[static_cast<std::size_t>(phase)] += own;
    counted_ += own;
    if (observer_) observer_(kNames[static_cast<std::size_t>(phase)], start, end);
  }

  std::map<std::string, double> seconds() const {
    std::map<std::string, double> by_name;
    for (std::size_t phase = 0; phase < kNames.size(); ++phase) by_name[kNames[phase]] = totals_[phase].count();
    return by_name;
  }

 private:
  static constexpr std::array kNames{"update", "local_update", "push", "pull", "waiting"};

  std::array<std::chrono::duration<double>, kNames.size()> totals_{};
  Clock::duration counted_{};
  Observer observer_;
};

}  // namespace windlass
