#include "train/lookout.hpp"

#include <algorithm>
#include <array>

namespace windlass {

Lookout::Lookout(Cluster& cluster, const Checkpointer& checkpointer, const CheckpointOptions& options,
                 const Stopwatch& since_start, double seconds_apart, std::int64_t step)
    : cluster_(cluster),
      checkpointer_(checkpointer),
      options_(options),
      since_start_(since_start),
      seconds_apart_(seconds_apart),
      last_meeting_(step) {}

Call Lookout::own_call() const {
  if (cluster_.stop_requested()) return Call::stop_for_signal;
  if (cluster_.self().index != 0) return Call::none;
  if (const auto limit = options_.max_seconds) {
    constexpr double kSecondsToExit = 2;
    const double reserve = longest_pause_ + 2 * (step_seconds_ + seconds_apart_) + checkpointer_.seconds_to_save() +
                           std::min(kSecondsToExit, *limit / 10);
    if (since_start_.seconds() + reserve >= *limit) return Call::stop_for_time;
  }
  return options_.every_seconds > 0 && checkpointer_.is_older_than(options_.every_seconds) ? Call::save : Call::none;
}

std::int64_t Lookout::steps_in(double seconds) const {
  return steps_apart_ * static_cast<std::int64_t>(seconds / seconds_apart_);
}

void Lookout::note_pause(double seconds) {
  paused_ += seconds;
  longest_pause_ = std::max(longest_pause_, seconds);
}

Call Lookout::meet(std::int64_t step) {
  constexpr double kMostGrowth = 4;  // a few quick steps may mislead
  const double seconds = since_meeting_.lap();
  const auto steps = static_cast<double>(std::max<std::int64_t>(step - std::exchange(last_meeting_, step), 1));
  step_seconds_ = std::max(seconds - std::exchange(paused_, 0), 0.0) / steps;
  const bool often = options_.every_seconds > 0 && options_.every_seconds < seconds_apart_;
  const double wanted = std::clamp((often ? options_.every_seconds : seconds_apart_) * steps / seconds, 1.0,
                                   kMostGrowth * std::max(steps, static_cast<double>(steps_apart_) / kMostGrowth));

  // A vote for each call, and in place of `none` the first worker's choice of the next meeting.
  std::array<double, 4> votes{};
  votes.at(static_cast<std::size_t>(own_call())) = 1;
  votes[0] = cluster_.self().index == 0 ? wanted : 0;
  cluster_.peers().sum(votes, "the workers' word on saving or stopping");
  steps_apart_ = static_cast<std::int64_t>(votes[0]);
  auto strongest = votes.size() - 1;
  while (votes.at(strongest) == 0) --strongest;
  return static_cast<Call>(strongest);
}

}  // namespace windlass
