#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "backend/cuda/device.hpp"
#include "base/fail.hpp"

namespace windlass::testing {

/// Queues of work that run only as far as a wait needs, or on every other wait as far ahead as they may.
class SimulatedStreams {
 public:
  using Stream = cuda::Stream;

  /// False if it must be tried again, as when it waits for another process.
  using Work = std::function<bool()>;

  /// A stream, and how many tasks it had been given.
  struct Mark {
    Stream stream = Stream::compute;
    std::int64_t tasks = 0;
  };

  bool recording() const { return recorded_.has_value(); }
  Mark mark(Stream stream) { return {stream, queue(stream).done + std::ssize(queue(stream).tasks)}; }

  void add(Stream stream, Work work) {
    if (!recording()) {
      queue(stream).tasks.push_back({std::move(work)});
      return;
    }
    expect(queue(stream).forked, "a recorded stream has followed the compute stream");
    queue(stream).joined = stream == Stream::compute;
    recorded_->emplace_back([=, this] { add(stream, work); });
  }

  void follow(Stream follower, Stream leader) {
    if (!recording()) {
      queue(follower).tasks.push_back({[] { return true; }, mark(leader)});
      return;
    }
    expect(queue(leader).forked, "a recording depends on nothing outside it");
    queue(follower).forked = true;
    queue(follower).joined = follower == Stream::compute;
    queue(leader).joined = queue(leader).joined || follower == Stream::compute;
    recorded_->emplace_back([=, this] { follow(follower, leader); });
  }

  cuda::Recording record(const std::function<void()>& work) {
    for (Queue& each : queues_) {
      each.forked = &each == &queue(Stream::compute);
      each.joined = true;
    }
    recorded_.emplace();
    try {
      work();
    } catch (...) {
      recorded_.reset();
      throw;
    }
    const auto calls = *std::exchange(recorded_, std::nullopt);
    for (const Queue& each : queues_) expect(each.joined, "a recording ends on the compute stream");
    return [calls] {
      for (const auto& call : calls) call();
    };
  }

  /// Whether the stream got that far.
  bool reach(Mark goal) {
    others_hurry_ = !others_hurry_;
    return advance(goal);
  }

  void abandon() {
    for (Queue& each : queues_) each.done += std::ssize(std::exchange(each.tasks, {}));
  }

 private:
  struct Task {
    Work work;
    Mark after;
  };

  struct Queue {
    std::deque<Task> tasks;
    std::int64_t done = 0;
    bool forked = false;  // these two are for the recording in progress
    bool joined = false;
  };

  Queue& queue(Stream stream) { return queues_.at(static_cast<std::size_t>(stream)); }
  bool reached(Mark mark) { return queue(mark.stream).done >= mark.tasks; }

  bool run_next(Queue& own) {
    if (own.tasks.empty() || !reached(own.tasks.front().after) || !own.tasks.front().work()) return false;
    own.tasks.pop_front();
    ++own.done;
    return true;
  }

  bool advance(Mark goal) {
    Queue& own = queue(goal.stream);
    while (!reached(goal)) {
      if (!advance(own.tasks.front().after)) return false;
      if (!reached(goal) && !run_next(own)) return false;
      for (Queue& other : queues_) {
        while (others_hurry_ && &other != &own && run_next(other)) {
        }
      }
    }
    return true;
  }

  std::array<Queue, cuda::kStreamCount> queues_;
  std::optional<std::vector<std::function<void()>>> recorded_;
  bool others_hurry_ = false;
};

}  // namespace windlass::testing
