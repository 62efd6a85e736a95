#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "train/timeline.hpp"

namespace windlass {

/// What a worker does. The exchange reports its own time, which is noted here only to keep it out of the rest.
enum class Activity : std::uint8_t { input, gradients, waiting, validation, saving, exchange };

/// Adds up where a worker's time goes. An activity inside another counts for the inner one only.
class TimeSheet {
 public:
  /// `timeline` may be null.
  explicit TimeSheet(Timeline* timeline) : timeline_(timeline) {}

  template <typename Work>
  void time(Activity activity, const Work& work) {
    const auto index = static_cast<std::size_t>(activity);
    const Seconds earlier = std::exchange(nested_, {});
    const auto start = Timeline::Clock::now();
    work();
    const auto end = Timeline::Clock::now();
    totals_[index] += end - start - nested_;
    nested_ = earlier + (end - start);
    if (timeline_ != nullptr && activity != Activity::exchange) timeline_->add(kNames[index], start, end);
  }

  double seconds(Activity activity) const { return totals_[static_cast<std::size_t>(activity)].count(); }

  /// All but the exchange, by name.
  std::map<std::string, double> seconds() const {
    std::map<std::string, double> by_name;
    for (std::size_t i = 0; i < kNames.size(); ++i) by_name[kNames[i]] = totals_[i].count();
    return by_name;
  }

 private:
  using Seconds = std::chrono::duration<double>;

  static constexpr std::array kNames{"input", "gradients", "waiting", "validation", "saving"};

  Timeline* timeline_;
  std::array<Seconds, kNames.size() + 1> totals_{};
  Seconds nested_{};  // of the activities that have ended inside the current one
};

}  // namespace windlass
