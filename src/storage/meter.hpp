#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

namespace windlass::storage {

/// "312 bytes", "47.0 MB".
std::string format_bytes(double bytes);

/// Shows on stderr how a download is getting on, unless it is small and quick. Any thread may report to it.
class Meter {
 public:
  explicit Meter(std::string name) : name_(std::move(name)) {}

  /// Counts a file that will be fetched. Those that the cache holds are not.
  void expect(std::int64_t bytes);
  void add(std::int64_t bytes);
  void finish() const;

 private:
  using Clock = std::chrono::steady_clock;

  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  std::string name_;
  Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  std::int64_t files_ = 0;
  std::int64_t expected_ = 0;
  std::int64_t received_ = 0;
  double next_line_ = 2;  // seconds
};

}  // namespace windlass::storage
