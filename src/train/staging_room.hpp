#pragma once

#include <cstddef>
#include <span>
#include <thread>

#include "base/pages.hpp"

namespace windlass {

/// Memory for a copy of a rank's state. It is kept from one checkpoint to the next, because getting fresh pages from
/// the kernel takes longer than the copy does.
class StagingRoom {
 public:
  /// State beyond this is written from where it is, while training waits.
  static bool is_affordable(std::size_t bytes, int ranks_on_host);

  /// Gets the pages on a thread of its own, shortly before they are needed. A run that ends sooner never pays for them.
  void prepare(std::size_t bytes, double needed_in_seconds);

  /// Earlier results become invalid.
  std::span<std::byte> take(std::size_t bytes);

 private:
  Pages pages_;
  std::jthread preparer_;
};

}  // namespace windlass
