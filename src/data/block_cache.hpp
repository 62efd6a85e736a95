#pragma once

#include <pthread.h>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "base/host_group.hpp"

namespace windlass {

/// Equal-sized blocks of decoded data in a host's shared memory, so that what one worker decodes serves all.
/// The oldest block is replaced first, which suits a shuffle that is done with one window before the next.
class BlockCache {
 public:
  /// Collective. Keeps up to `slots` of the blocks [0, blocks).
  BlockCache(HostGroup& host, std::int64_t blocks, std::int64_t slots, std::size_t block_bytes)
      : BlockCache(host, blocks, slots, block_bytes, host.allocate_shared(slots * room_for(block_bytes)).data()) {}

  /// The same in shared memory that the caller supplies, with `room_for(block_bytes)` for each slot.
  BlockCache(HostGroup& host, std::int64_t blocks, std::int64_t slots, std::size_t block_bytes, std::byte* memory);

  static std::size_t room_for(std::size_t block_bytes);

  /// Calls `use(bytes)` on a block, after `fill(bytes)` if the cache lacks it. Any thread of any member may call.
  template <typename Fill, typename Use>
  void with_block(std::int64_t block, const Fill& fill, const Use& use) const {
    const auto index = lock_slot_for(block);
    Slot& slot = slots_[index];
    const std::scoped_lock unlock(std::adopt_lock, slot.mutex);
    std::byte* const bytes = &memory_[index * block_bytes_];
    if (slot.held != block) {
      slot.held = kNone;  // in case `fill` throws
      fill(bytes);
      slot.held = block;
    }
    use(bytes);
  }

 private:
  static constexpr std::int64_t kNone = -1;

  /// Works between processes, and reports a holder that died instead of waiting for it.
  class SharedMutex {
   public:
    void initialize();
    void lock();
    void unlock() { pthread_mutex_unlock(&mutex_); }

   private:
    pthread_mutex_t mutex_;
  };

  struct alignas(64) Slot {
    SharedMutex mutex;
    std::int64_t held;      // the block whose bytes it has; guarded by `mutex`
    std::int64_t assigned;  // the block that the directory sends here; guarded by the queue's mutex
  };

  struct Queue {
    SharedMutex mutex;
    std::size_t oldest;
  };

  std::size_t lock_slot_for(std::int64_t block) const;
  std::uint32_t assign_slot(std::int64_t block) const;

  std::size_t block_bytes_;
  Queue* queue_;
  std::span<Slot> slots_;
  std::span<std::uint32_t> directory_;  // for each block, 1 + its slot, or 0; atomic
  std::byte* memory_;
};

}  // namespace windlass
