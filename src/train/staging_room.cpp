#include "train/staging_room.hpp"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace windlass {

bool StagingRoom::is_affordable(std::size_t bytes, int ranks_on_host) {
  constexpr std::size_t kAlways = std::size_t{1} << 30U;
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(getpagesize());
  return bytes <= kAlways || bytes * ranks_on_host <= memory / 16;
}

void StagingRoom::prepare(std::size_t bytes, double needed_in_seconds) {
  pages_ = Pages(bytes);
  preparer_ = std::jthread([this, needed_in_seconds](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(needed_in_seconds / 2),
                                           [] { return false; });
    const auto page = static_cast<std::size_t>(getpagesize());
    for (std::size_t at = 0; at < pages_.size() && !stop.stop_requested(); at += page) pages_.as()[at] = std::byte{1};
  });
}

std::span<std::byte> StagingRoom::take(std::size_t bytes) {
  preparer_ = {};
  if (pages_.size() < bytes) pages_ = Pages(bytes + bytes / 2);  // a table that has grown will grow again
  return pages_.as();
}

}  // namespace windlass
