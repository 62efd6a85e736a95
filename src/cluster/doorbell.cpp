#include "cluster/doorbell.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "cluster/idleness.hpp"

namespace windlass {

using namespace std::chrono_literals;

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

void TrafficSensor::before_poll() { started_ = cpu_time(CLOCK_THREAD_CPUTIME_ID); }

bool TrafficSensor::poll_moved_data() {
  const Seconds cost = cpu_time(CLOCK_THREAD_CPUTIME_ID) - started_;
  cheapest_poll_ = std::min(cheapest_poll_, cost);
  return cost > 25us + 4 * cheapest_poll_;
}

}  // namespace windlass
