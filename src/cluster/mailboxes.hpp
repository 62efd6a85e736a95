#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "cluster/group.hpp"

namespace windlass {

/// A place in a rank's mailbox that one sender fills again and again: a counter of deliveries, then the payload.
struct Slot {
  int rank = 0;
  std::int64_t offset = 0;  // in floats
  std::int64_t size = 0;    // of the payload

  /// Where the next slot may start.
  std::int64_t end() const;
};

/// One-sided delivery between hosts: Put, flush, raise the slot's counter, flush. The receiver posts nothing, and
/// transfers go on while either side computes.
class Mailboxes {
 public:
  /// Collective over `everyone`, the whole job. `floats` is the end of this rank's last slot.
  Mailboxes(const Group& everyone, std::int64_t floats);
  ~Mailboxes();
  Mailboxes(const Mailboxes&) = delete;
  Mailboxes& operator=(const Mailboxes&) = delete;

  /// Returns at once. `payload` must stay as it is until it is delivered, and stay mapped until the job ends. The
  /// caller knows by other means that the receiver is done with the slot's last payload.
  void send(const float* payload, const Slot& to);

  /// Moves transfers on now, rather than at the helper thread's next turn.
  void hurry();

  /// Every payload has landed and its counter is on the way, so no receiver depends on our attention any more.
  bool all_sent() const;

  /// The counters have landed too, as they must before this is destroyed.
  bool all_confirmed() const;

  /// Of one of this rank's slots. Once this counts a delivery, all of its payload can be read.
  std::int64_t deliveries(const Slot& slot) const;
  std::span<float> payload(const Slot& slot) const;

 private:
  class Courier;
  std::span<float> memory_;
  std::unique_ptr<Courier> courier_;
};

}  // namespace windlass
