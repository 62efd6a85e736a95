#include "cluster/idleness.hpp"

namespace windlass {

Seconds cpu_time(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Seconds Idleness::after(Seconds elapsed) {
  // Above what the threads take that only keep watch.
  constexpr double kIdleShare = 0.005;
  constexpr Seconds kSlack{0.005};
  const Seconds used = cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_time(CLOCK_THREAD_CPUTIME_ID);
  if (idle_for_ == Seconds{}) used_before_ = used;
  idle_for_ += elapsed;
  if (used - used_before_ > kSlack + kIdleShare * idle_for_) reset();
  return idle_for_;
}

}  // namespace windlass
