#pragma once

#include <ctime>

#include "cluster/watchdog.hpp"

namespace windlass {

Seconds cpu_time(clockid_t clock);

/// Tells slow work from work that is stuck, as in a read from a file server that has gone: stuck work uses no CPU.
/// It is for one thread, whose own use does not count.
class Idleness {
 public:
  /// Call it regularly, with the time since the last call. Returns how long the process has been all but idle.
  Seconds after(Seconds elapsed);

  void reset() { idle_for_ = {}; }

 private:
  Seconds idle_for_{};
  Seconds used_before_{};
};

}  // namespace windlass
