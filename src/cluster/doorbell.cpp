#include "cluster/doorbell.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

namespace windlass {
namespace {

using namespace std::chrono_literals;

Seconds thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

// std::atomic's own wait has no time-out and does not work between processes.
void Doorbell::ring() {
  ++rings_;
  if (asleep_) syscall(SYS_futex, &rings_, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void Doorbell::sleep(std::uint32_t heard, Seconds limit) {
  const auto nanoseconds = std::chrono::duration_cast<std::chrono::nanoseconds>(limit);
  const timespec time{.tv_sec = nanoseconds / 1s, .tv_nsec = (nanoseconds % 1s).count()};
  asleep_ = true;
  syscall(SYS_futex, &rings_, FUTEX_WAIT, heard, &time, nullptr, 0);
  asleep_ = false;
}

void TrafficSensor::before_poll() { started_ = thread_cpu_time(); }

bool TrafficSensor::poll_moved_data() {
  const Seconds cost = thread_cpu_time() - started_;
  cheapest_poll_ = std::min(cheapest_poll_, cost);
  return cost > 25us + 4 * cheapest_poll_;
}

}  // namespace windlass
