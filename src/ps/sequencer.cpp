#include "ps/sequencer.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"

namespace windlass {

std::vector<Order> Sequencer::hear(int worker, const Push& push) {
  if (push.batches == 0) {
    leavers_ = (leavers_ + 1) % static_cast<int>(workers_.size());
    return std::vector<Order>(leavers_ == 0 ? 1 : 0);
  }
  if (at_rest_) head_for(push.stop);
  if (push.rest_early) bring_stop_forward();
  Worker& sender = workers_[worker];
  ++sender.pushes;
  sender.batches_left -= push.batches;
  sender.verdict = version_ - sender.version;
  if (!pacing_.pushes_per_round) {
    apply_alone(worker, push);
  } else if (sender.version == version_) {
    join_round(worker, push);
  } else {
    sender.verdict = Answer::kDiscarded;
  }
  answer_whoever_may_go_on();
  return std::exchange(orders_, {});
}

void Sequencer::head_for(std::int64_t stop) {
  expect(steps_done_ == stop_ && stop > stop_, "all workers head for the same stop");
  const auto steps = stop - std::exchange(stop_, stop);
  batches_to_hand_out_ = (steps - std::min(steps, pacing_.steps_per_push)) * std::ssize(workers_);
  for (Worker& worker : workers_) worker.batches_left = steps;
}

// Each worker may have one push under way.
void Sequencer::bring_stop_forward() {
  const auto workers = std::ssize(workers_);
  auto spare_steps = batches_to_hand_out_ / workers;
  if (pacing_.pushes_per_round) {
    spare_steps = stop_ - steps_done_ - pacing_.steps_per_push;
  } else if (pacing_.staleness) {
    spare_steps = std::ranges::min(workers_, {}, &Worker::batches_left).batches_left - pacing_.steps_per_push;
  }
  if (spare_steps <= 0) return;
  stop_ -= spare_steps;
  batches_to_hand_out_ -= spare_steps * workers;
  for (Worker& worker : workers_) worker.batches_left -= spare_steps;
}

// A push misses about one update from each other worker. One that missed far more counts for less.
void Sequencer::apply_alone(int worker, const Push& push) {
  const auto missed = version_++ - workers_[worker].version;
  const auto harmless = 2 * std::ssize(workers_);
  const float scale = missed > harmless ? static_cast<float>(harmless) / static_cast<float>(missed) : 1;
  orders_.push_back({.kind = Order::Kind::apply, .worker = worker, .scale = scale, .step = steps_done_});
  batches_applied_ += push.batches;
  steps_done_ = batches_applied_ / std::ssize(workers_);
}

void Sequencer::join_round(int worker, const Push& push) {
  workers_[worker].in_round = true;
  round_share_ += push.share;
  if (std::ranges::count_if(workers_, &Worker::in_round) < pacing_.pushes_per_round) {
    orders_.push_back({.kind = Order::Kind::add, .worker = worker});
    return;
  }
  const auto scale = static_cast<float>(1 / std::exchange(round_share_, 0));
  orders_.push_back({.kind = Order::Kind::apply, .worker = worker, .scale = scale, .step = steps_done_});
  ++version_;
  steps_done_ += push.batches;
  for (Worker& member : workers_) member.in_round = false;
}

void Sequencer::answer_whoever_may_go_on() {
  const auto waits = [](const Worker& worker) { return worker.verdict.has_value(); };
  at_rest_ = steps_done_ == stop_ && std::ranges::all_of(workers_, waits);
  const auto fewest_pushes = std::ranges::min(workers_, {}, &Worker::pushes).pushes;
  for (int index = 0; index < std::ssize(workers_); ++index) {
    Worker& worker = workers_[index];
    const auto batches = next_batches(worker, fewest_pushes);
    if (!worker.verdict || (batches == 0 && !at_rest_)) continue;
    const Answer answer{.updates_missed = *worker.verdict, .steps_done = steps_done_, .batches = batches};
    orders_.push_back({.kind = Order::Kind::answer, .worker = index, .answer = answer});
    worker.verdict.reset();
    worker.version = version_;
    batches_to_hand_out_ -= batches;
  }
}

std::int64_t Sequencer::next_batches(const Worker& worker, std::int64_t fewest_pushes) const {
  const auto most = std::min(pacing_.steps_per_push, stop_ - steps_done_);
  if (pacing_.pushes_per_round) return worker.in_round ? 0 : most;
  if (!pacing_.staleness) return std::min(most, batches_to_hand_out_);
  return worker.pushes - fewest_pushes > *pacing_.staleness ? 0 : std::min(pacing_.steps_per_push, worker.batches_left);
}

}  // namespace windlass
