#pragma once

#include <algorithm>
#include <cstdint>

#include "base/range.hpp"

namespace windlass::cpu {

/// A rank's compute threads. They are OpenMP's, so that oneDNN and our kernels share them. Work is always cut the same
/// way, which keeps sums in a fixed order.
class Team {
 public:
  explicit Team(int size);

  int size() const { return size_; }

  /// Threads have the slots first() to first() + size() - 1, by which kernels find their own scratch memory.
  int first() const { return first_; }

  /// One thread as a team of its own.
  static Team alone(int slot) { return {1, slot}; }

  /// Makes oneDNN, when called from this thread, use this team.
  void enlist() const;

  /// How many parts `split` makes of `count` items if none should have fewer than `grain`.
  int parts(std::int64_t count, std::int64_t grain = 1) const {
    return static_cast<int>(std::clamp<std::int64_t>(count / std::max<std::int64_t>(grain, 1), 1, size_));
  }

  /// Calls `work(range, slot)` for even parts of [0, count), at most one per thread, and waits for all.
  template <typename Work>
  void split(std::int64_t count, std::int64_t grain, const Work& work) const {
    const int n = parts(count, grain);
    const auto task = [&](int part) { work(even_part(count, n, part), first_ + part); };
    run(n, &task, [](const void* erased, int part) { (*static_cast<decltype(&task)>(erased))(part); });
  }

 private:
  Team(int size, int first) : size_(size), first_(first) {}

  static void run(int parts, const void* task, void (*call)(const void*, int));

  int size_;
  int first_ = 0;
};

/// Below about this many elements, a pass over memory is quicker than waking another thread.
inline constexpr std::int64_t kElementsPerThread = 16384;

}  // namespace windlass::cpu
