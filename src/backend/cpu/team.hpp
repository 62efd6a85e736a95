#pragma once

#include <algorithm>
#include <cstdint>

#include "base/range.hpp"

namespace windlass::cpu {

/// While it lives, the calling thread treats denormal floats as zero; they can slow a step many times over.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t saved_;
};

/// A rank's compute threads. They are OpenMP's, so that oneDNN and our kernels share them. Work is always cut the same
/// way, which keeps sums in a fixed order.
class Team {
 public:
  explicit Team(int size);

  int size() const { return size_; }

  /// Makes oneDNN, when called from this thread, use this team.
  void enlist() const;

  /// How many parts `split` makes of `count` items if none should have fewer than `grain`.
  int parts(std::int64_t count, std::int64_t grain = 1) const {
    return static_cast<int>(std::clamp<std::int64_t>(count / std::max<std::int64_t>(grain, 1), 1, size_));
  }

  /// Calls `work(range, part)` for even parts of [0, count), at most one per thread, and waits for all.
  template <typename Work>
  void split(std::int64_t count, std::int64_t grain, const Work& work) const {
    const int n = parts(count, grain);
    const auto task = [&](int part) { work(even_part(count, n, part), part); };
    run(n, &task, [](const void* erased, int part) { (*static_cast<decltype(&task)>(erased))(part); });
  }

 private:
  static void run(int parts, const void* task, void (*call)(const void*, int));

  int size_;
};

/// Below about this many elements, a pass over memory is quicker than waking another thread.
inline constexpr std::int64_t kElementsPerThread = 16384;

}  // namespace windlass::cpu
