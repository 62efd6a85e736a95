#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "cluster/cluster.hpp"

namespace windlass {

/// What each rank did when. The ranks share a fixed allowance of spans, and each keeps its first.
class Timeline {
 public:
  using Clock = std::chrono::steady_clock;

  /// Collective over all ranks, which take this moment as time 0.
  explicit Timeline(const Cluster& cluster);

  /// Any thread may call it. It keeps 14 characters of the name, which must need no escaping in JSON.
  void add(std::string_view name, Clock::time_point start, Clock::time_point end);

  Clock::time_point origin() const { return origin_; }

  /// Collective over all ranks. Gives Chrome's trace-event JSON to `write`, a rank's part at a time, on the ranks that
  /// pass one. Returns whether any rank ran out of room.
  bool collect(const std::function<void(std::string_view text)>& write) const;

  struct Span {
    std::int64_t start_ns;
    std::int64_t length_ns;
    std::array<char, 15> name;
    bool on_helper_thread;
  };

 private:
  const Cluster& cluster_;
  std::size_t capacity_;
  std::thread::id main_thread_ = std::this_thread::get_id();
  Clock::time_point origin_;
  mutable std::mutex mutex_;
  std::vector<Span> spans_;
};

}  // namespace windlass
