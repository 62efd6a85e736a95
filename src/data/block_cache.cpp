#include "data/block_cache.hpp"

#include <atomic>
#include <cerrno>
#include <stdexcept>

#include "base/portable.hpp"
#include "data/host_sharing.hpp"

namespace windlass {

void BlockCache::SharedMutex::initialize() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex_, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

void BlockCache::SharedMutex::lock() {
  const int error = pthread_mutex_lock(&mutex_);
  if (error == EOWNERDEAD) unlock();  // unrepaired, so that every later attempt fails too
  if (error != 0) throw std::runtime_error("another worker on this host died while reading data");
}

std::size_t BlockCache::room_for(std::size_t block_bytes) { return round_up(block_bytes, alignof(Slot)); }

BlockCache::BlockCache(HostGroup& host, std::int64_t blocks, std::int64_t slots, std::size_t block_bytes,
                       std::byte* memory)
    : block_bytes_(room_for(block_bytes)),
      queue_(shared_array<Queue>(host, 1).data()),
      slots_(shared_array<Slot>(host, slots)),
      directory_(shared_array<std::uint32_t>(host, blocks)),
      memory_(memory) {
  host.once([&] {
    queue_->mutex.initialize();
    for (auto& slot : slots_) {
      slot.mutex.initialize();
      slot.held = slot.assigned = kNone;
    }
  });
}

// No thread holds two locks at once. So a slot may be given to another block while we wait for it, and we look again.
std::size_t BlockCache::lock_slot_for(std::int64_t block) const {
  const std::atomic_ref listed(directory_[block]);
  while (true) {
    auto entry = listed.load();
    if (entry == 0) entry = assign_slot(block);
    Slot& slot = slots_[entry - 1];
    slot.mutex.lock();
    if (slot.held == block || listed.load() == entry) return entry - 1;
    slot.mutex.unlock();
  }
}

std::uint32_t BlockCache::assign_slot(std::int64_t block) const {
  const std::scoped_lock lock(queue_->mutex);
  const std::atomic_ref listed(directory_[block]);
  if (listed.load() == 0) {
    Slot& slot = slots_[queue_->oldest];
    if (slot.assigned != kNone) std::atomic_ref(directory_[slot.assigned]).store(0);
    slot.assigned = block;
    listed.store(queue_->oldest + 1);
    queue_->oldest = (queue_->oldest + 1) % slots_.size();
  }
  return listed.load();
}

}  // namespace windlass
